//! Segment files. A segment is read in place, so its checksum is all that guards its contents.

use bytes::Bytes;
use shrike::index::{Segment, SegmentId, concatenate};
use shrike::store::{CollectionId, DataDirectory, Fingerprint, SegmentFolder};
use tempfile::TempDir;

use super::world::WORLD;

const ID: SegmentId = SegmentId(1);

thread_local! {
    static FOLDER: (SegmentFolder, TempDir) = {
        let root = TempDir::new().unwrap();
        let directory = DataDirectory::open(&root.path().join("data")).unwrap();
        let folder = directory.open_shards(1, Some(0)).unwrap()[0].segment_folder(CollectionId(1));
        (folder, root)
    };
}

/// Each four bytes of `edits` are a kind, a distance from the end, where the directory is, and a value.
fn edited(segment: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut bytes = segment.to_vec();
    for &[kind, high, low, value] in edits.as_chunks().0 {
        let Some(last) = bytes.len().checked_sub(1) else { break };
        let at = last - usize::from(u16::from_be_bytes([high, low])) % bytes.len();
        match kind % 8 {
            0 => bytes.truncate(at),
            1 => bytes[at..].fill(0),
            2 => bytes.insert(at, value),
            3 => _ = bytes.remove(at),
            _ => bytes[at] ^= value,
        }
    }
    bytes
}

fn write(folder: &SegmentFolder, bytes: &Bytes) -> Fingerprint {
    folder.remove_file(ID).unwrap();
    let mut writer = folder.create(ID).unwrap();
    writer.append(std::slice::from_ref(bytes)).unwrap();
    writer.finish()
}

/// The input is a file, and also edits of real segments. A file opens only if it is as it was written. With
/// no checksum, the reader of the directory still gives an error or a segment.
pub fn segment(input: &[u8]) -> bool {
    let index = if input.len().is_multiple_of(2) { &WORLD.fresh } else { &WORLD.merged };
    let sound = index.slice.segments()[0].segment.bytes();
    FOLDER.with(|(folder, _)| {
        let expected = write(folder, sound);
        for bytes in [input.to_vec(), edited(sound, input)].map(Bytes::from) {
            write(folder, &bytes);
            assert_eq!(folder.open_checked(ID, expected).is_ok(), bytes == sound);
            if let Ok(unchecked) = Segment::open(concatenate(std::slice::from_ref(&bytes))) {
                assert!(unchecked.busiest_parts().iter().all(|part| part.len() <= bytes.len()));
                let mut columns = WORLD.schema.fields().iter().filter_map(|field| unchecked.column(field.id));
                assert!(columns.all(|column| column.value_count() as usize <= bytes.len()));
            }
        }
    });
    true
}
