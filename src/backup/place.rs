//! Where snapshots are kept.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use object_store::path::Path as Key;

use super::BackupError;

const S3: &str = "s3://";

/// A folder, or a prefix in an S3 bucket.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Place {
    /// An absolute path.
    Folder(PathBuf),
    /// Its address and credentials come from the `AWS_` variables of the environment.
    Bucket {
        /// Its name.
        bucket: String,
        /// May be empty.
        prefix: Key,
    },
}

impl FromStr for Place {
    type Err = BackupError;

    fn from_str(text: &str) -> Result<Self, BackupError> {
        let place = match text.strip_prefix(S3) {
            Some(rest) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let prefix = Key::parse(prefix).ok().filter(|_| !bucket.is_empty());
                prefix.map(|prefix| Self::Bucket { bucket: bucket.to_owned(), prefix })
            }
            None if text.contains("://") => None,
            None => std::path::absolute(text).ok().map(Self::Folder),
        };
        place.ok_or_else(|| BackupError::BadPlace(text.to_owned()))
    }
}

impl TryFrom<String> for Place {
    type Error = BackupError;

    fn try_from(text: String) -> Result<Self, BackupError> {
        text.parse()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(formatter),
            Self::Bucket { bucket, prefix } => write!(formatter, "{S3}{bucket}/{prefix}"),
        }
    }
}

impl Place {
    /// The place under this one that `name` leads to: a relative path, or a whole one that begins with this.
    pub fn child(&self, name: &str) -> Result<Self, BackupError> {
        let outside = || BackupError::OutsideRoot { name: name.to_owned(), root: self.clone() };
        let relative = Path::new(name).strip_prefix(self.to_string()).unwrap_or(Path::new(name));
        let is_plain = relative.components().all(|part| matches!(part, Component::Normal(_)));
        let key = relative.to_str().and_then(|relative| Key::parse(relative).ok());
        let key = key.filter(|key| is_plain && key.filename().is_some()).ok_or_else(outside)?;
        Ok(match self {
            Self::Folder(root) => Self::Folder(root.join(key.as_ref())),
            Self::Bucket { bucket, prefix } => {
                Self::Bucket { bucket: bucket.clone(), prefix: prefix.parts().chain(key.parts()).collect() }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_is_always_under_its_root() {
        for root in ["/srv/backups", "s3://bucket/shrike"] {
            let child =
                |name: &str| root.parse::<Place>().unwrap().child(name).ok().map(|child| child.to_string());
            for name in ["a/b", "a/b/", &format!("{root}/a/b")] {
                assert_eq!(child(name), Some(format!("{root}/a/b")));
            }
            let near = [format!("{root}2/a"), format!("{root}/../a"), format!("{root}/")];
            let others = ["", ".", "..", "a/../../b", "/etc/a", "a\0b", "a\nb", "s3://other/a", root];
            for name in near.iter().map(String::as_str).chain(others) {
                assert_eq!(child(name), None, "{name:?} under {root}");
            }
        }
    }
}
