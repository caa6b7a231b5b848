//! Cuts HTML pages and dictionary entries into passages of about a paragraph.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

/// Shorter runs of text are mostly headings, links and table cells.
const PASSAGE_CHARS_MIN: usize = 40;
const PASSAGE_CHARS_MAX: usize = 4_000;
/// Text with fewer spaces is mostly signatures, paths and addresses, however long it is.
const PASSAGE_SPACES_MIN: usize = 7;

/// Elements whose start and end both close a passage.
const BLOCKS: &str =
    "blockquote body caption dd div dl dt h1 h2 h3 h4 h5 h6 li ol p pre section table td th tr ul";
/// Elements whose content is not prose.
const SKIPPED: [&str; 3] = ["script", "style", "nav"];

/// A page or an entry, cut up.
#[derive(Debug, Default, PartialEq)]
pub struct Article {
    pub title: String,
    pub passages: Vec<String>,
}

impl Article {
    /// Adds `text` with its white space collapsed, cut between words wherever it runs too long.
    fn push(&mut self, text: &str) {
        let mut passage = String::new();
        let mut chars = 0;
        for word in text.split_whitespace() {
            let word_chars = word.chars().count();
            if chars + 1 + word_chars > PASSAGE_CHARS_MAX {
                self.keep(std::mem::take(&mut passage), std::mem::take(&mut chars));
            }
            if chars > 0 {
                passage.push(' ');
                chars += 1;
            }
            passage.push_str(word);
            chars += word_chars;
        }
        self.keep(passage, chars);
    }

    fn keep(&mut self, passage: String, chars: usize) {
        let prose =
            passage.matches(' ').count() >= PASSAGE_SPACES_MIN && passage.contains(char::is_alphabetic);
        if prose && (PASSAGE_CHARS_MIN..=PASSAGE_CHARS_MAX).contains(&chars) {
            self.passages.push(passage);
        }
    }
}

/// Cuts a page at its block elements. Documentation generators write regular HTML, so scanning
/// for tags is enough.
pub fn from_html(html: &str) -> Article {
    let blocks: Vec<_> = BLOCKS.split(' ').collect();
    let mut article = Article::default();
    let mut text = String::new();
    let mut rest = html;
    while let Some((before, markup)) = rest.split_once('<') {
        html_escape::decode_html_entities_to_string(before, &mut text);
        let (tag, after) = split_at(markup, if markup.starts_with("!--") { "-->" } else { ">" });
        rest = after;
        let name = tag.trim_start_matches('/').split(|c: char| !c.is_ascii_alphanumeric()).next();
        let name = name.unwrap_or_default().to_ascii_lowercase();
        let opens = !tag.starts_with('/') && !tag.ends_with('/');
        if opens && name == "title" {
            let (title, after) = split_at(rest, "</");
            if article.title.is_empty() {
                let title = html_escape::decode_html_entities(title);
                article.title = title.split_whitespace().collect::<Vec<_>>().join(" ");
            }
            rest = split_at(after, ">").1;
        } else if opens && SKIPPED.contains(&name.as_str()) {
            rest = split_at(rest, &format!("</{}>", &tag[..name.len()])).1;
        } else if name == "br" {
            text.push(' ');
        } else if blocks.contains(&name.as_str()) {
            article.push(&text);
            text.clear();
        }
    }
    html_escape::decode_html_entities_to_string(rest, &mut text);
    article.push(&text);
    article
}

fn split_at<'a>(text: &'a str, delimiter: &str) -> (&'a str, &'a str) {
    text.split_once(delimiter).unwrap_or((text, ""))
}

/// Cuts each entry of a dictd database at its blank lines. A line of `index` holds a headword
/// and the offset and length of its entry in `data`.
pub fn from_dictionary(index: &str, data: &[u8]) -> Result<Vec<Article>> {
    // Several headwords may share an entry. The longest that the entry starts with names it.
    let mut entries = BTreeMap::new();
    for line in index.lines().filter(|line| !line.starts_with("00")) {
        let parse = || {
            let mut columns = line.split('\t');
            let (headword, offset, length) = (columns.next()?, columns.next()?, columns.next()?);
            let offset = base64_number(offset)?;
            Some((offset, headword, data.get(offset..offset.checked_add(base64_number(length)?)?)?))
        };
        let (offset, headword, entry) = parse().with_context(|| format!("bad index line {line:?}"))?;
        let fit = |word: &str| if entry.starts_with(word.as_bytes()) { word.len() } else { 0 };
        let (title, _) = entries.entry(offset).or_insert((headword, entry));
        if fit(headword) > fit(title) {
            *title = headword;
        }
    }
    let cut = |(headword, entry): (&str, &[u8])| {
        let mut article = Article { title: headword.to_owned(), passages: Vec::new() };
        String::from_utf8_lossy(entry).split("\n\n").for_each(|paragraph| article.push(paragraph));
        article
    };
    Ok(entries.into_values().map(cut).collect())
}

fn base64_number(digits: &str) -> Option<usize> {
    const DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    digits.chars().try_fold(0usize, |number, digit| Some(number.checked_mul(64)? + DIGITS.find(digit)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_is_cut_at_blocks_and_loses_its_markup() {
        let article = from_html(
            "<html><head><title>Birds &amp;\n thorns</title>
             <script>if (a < b) { nothing.in.this.script.is.prose.at.all() }</script></head>
             <h1>Too short</h1><dt>org.example.birds.Shrike.impale(Prey prey, Thorn thorn)</dt>
             <!-- <p>a comment that is long enough to be a passage</p> -->
             <P class=x>The <b>shrike</b>s impale their prey<br>on thorns &lt;often&gt;.
             <p>A second paragraph, also long enough to keep.</p>",
        );
        assert_eq!(article.title, "Birds & thorns");
        assert_eq!(
            article.passages,
            [
                "The shrikes impale their prey on thorns <often>.",
                "A second paragraph, also long enough to keep."
            ]
        );
    }

    #[test]
    fn long_text_is_cut_between_words_and_measured_in_characters() {
        let text = ["élan"; 2_000].join(" ");
        let article = from_html(&text);
        let lengths: Vec<_> = article.passages.iter().map(|passage| passage.chars().count()).collect();
        assert_eq!(lengths, [3_999, 3_999, 1_999]);
        assert_eq!(article.passages.join(" "), text);
    }

    #[test]
    fn a_dictionary_entry_is_cut_once_at_its_blank_lines() {
        let data = "-".repeat(64) + "shrike\n   a songbird with a strong, hooked beak\n\n   Short.\n";
        let index = "00-database-info\tA\tBA\nbutcherbird\tBA\t7\nshrike\tBA\t7\n";
        let passages = vec!["shrike a songbird with a strong, hooked beak".to_owned()];
        let expected = Article { title: "shrike".into(), passages };
        assert_eq!(from_dictionary(index, data.as_bytes()).unwrap(), [expected]);
        assert!(from_dictionary("past the end\tBA\tBA\n", data.as_bytes()).is_err());
    }
}
