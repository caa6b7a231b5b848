//! Both shapes of highlights: `highlight`, which mirrors the document, and the older list `highlights`.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::params::SearchParams;
use crate::api::reply::JsonText;
use crate::query::{Names, Scope};
use crate::router::{Highlighter, Marked, SearchResults, Snippet, SnippetOptions};
use crate::schema::{Field, FieldId, Projection};
use crate::text::{Tokenizer, fold_case};

/// The older shape lists at most this many elements of an array.
const MAX_LISTED_ELEMENTS: usize = 5;

/// Which fields are highlighted, and how.
pub(super) struct HighlightOptions {
    /// Each with whether its whole value is wanted.
    fields: Vec<(FieldId, bool)>,
    /// The objects that were asked for by name. One with a match is shown with all its leaves.
    objects: Vec<String>,
    /// Whether they were named, so that they are highlighted even if the document leaves them out.
    are_named: bool,
    /// If not, the fields are read only to learn what typos were taken for.
    are_shown: bool,
    has_array: bool,
    pub marks: SnippetOptions,
}

impl HighlightOptions {
    pub fn new(results: &SearchResults, asked: SearchParams<'_>) -> Self {
        let (are_named, has_array) = (!asked.highlight_fields.trim().is_empty(), asked.has_highlight_array);
        let mut options = Self {
            fields: Vec::new(),
            objects: Vec::new(),
            are_named,
            are_shown: true,
            has_array,
            marks: asked.marks,
        };
        let Some(text) = &results.search.text else { return options };
        let names = Names::new(&results.schema, &(), Scope::ALL);
        let named = |list: &str| {
            let fields = list
                .split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .flat_map(|name| names.expand(name, Field::is_text));
            fields.filter(|field| field.is_text()).map(|field| field.id).collect::<Vec<_>>()
        };
        let searched = || text.fields.iter().map(|(field, _)| *field);
        let (chosen, whole) = (
            if are_named { named(asked.highlight_fields) } else { searched().collect() },
            named(asked.highlight_full_fields),
        );
        for field in chosen {
            if options.fields.iter().all(|(known, _)| *known != field) {
                options.fields.push((field, whole.contains(&field)));
            }
        }
        let listed = if are_named { asked.highlight_fields } else { asked.request.text.query_by };
        let is_object = |name: &&str| {
            names.expand(name, Field::is_text).any(|field| field.name != *name && is_under(&field.name, name))
        };
        options.objects.extend(listed.split(',').map(str::trim).filter(is_object).map(str::to_owned));
        options.objects.sort_unstable();
        options.objects.dedup();
        if options.fields.is_empty() && results.search.relaxation().typos > 0 {
            (options.fields, options.are_shown) = (searched().map(|field| (field, false)).collect(), false);
        }
        options
    }

    pub fn scans(&self) -> bool {
        !self.fields.is_empty()
    }

    pub fn highlighter<'a>(
        &'a self,
        results: &'a SearchResults,
        tokenizer: &'a mut Tokenizer,
    ) -> Option<HitHighlighter<'a>> {
        let text = results.search.text.as_deref().filter(|_| self.scans())?;
        let fields =
            self.fields.iter().map(|&(field, is_whole)| (results.schema.field(field), is_whole)).collect();
        Some(HitHighlighter {
            options: self,
            fields,
            allowed: &results.search.shown,
            highlighter: Highlighter::new(text, results.search.allowed_typos(), tokenizer),
        })
    }

    pub fn write_none(&self, body: &mut Vec<u8>) {
        body.push_raw(if self.has_array {
            ",\"highlight\":{},\"highlights\":[]"
        } else {
            ",\"highlight\":{}"
        });
    }
}

/// Whether `path` is `parent` or lies within it.
fn is_under(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// JSON text without a copy, unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Text<'j>(#[serde(borrow)] Cow<'j, str>);

/// One string of a highlighted field.
struct Leaf<'j> {
    /// The field's place among those highlighted.
    field: usize,
    text: Cow<'j, str>,
    marked: Marked,
}

/// The parts of a document that lead to highlighted fields. A leaf is a place in a list of them.
enum Node<'j> {
    Object(Vec<(Cow<'j, str>, Node<'j>)>),
    /// An object that was asked for by name.
    Named(Box<Node<'j>>),
    Array(Vec<Node<'j>>),
    Leaf(usize),
    /// A value that is not searched, as text.
    Plain(Cow<'j, str>),
    Other,
}

/// What stands around a node.
#[derive(Clone, Copy, Default)]
struct Within {
    /// All of an array is written, matched or not, so that places stay the same.
    array: bool,
    /// So is all of an object that was asked for by name.
    named: bool,
    /// Every match is marked there, however long its text.
    object_in_array: bool,
}

pub(super) struct HitHighlighter<'a> {
    options: &'a HighlightOptions,
    fields: Vec<(&'a Field, bool)>,
    /// What the caller's key shows, which naming a field does not widen.
    allowed: &'a Projection,
    highlighter: Highlighter<'a>,
}

impl<'a> HitHighlighter<'a> {
    /// Appends both shapes to a hit, and notes what its mistyped words were taken for.
    pub fn write(
        &mut self,
        body: &mut Vec<u8>,
        document: &[u8],
        projection: &Projection,
        corrections: &mut BTreeMap<&'a str, BTreeSet<String>>,
    ) {
        let mut visible = Vec::new();
        let projection =
            if self.options.are_named && self.options.are_shown { self.allowed } else { projection };
        if !projection.shows_all() {
            projection.append(document, &mut visible);
        }
        let json = str::from_utf8(if visible.is_empty() { document } else { &visible }).unwrap_or_default();
        let mut leaves = Vec::with_capacity(self.fields.len());
        self.highlighter.begin_document();
        let root = self.read(json, &mut String::new(), &mut leaves);
        for leaf in &mut leaves {
            self.highlighter.settle(&mut leaf.marked);
            for (typed, found) in self.highlighter.corrections(&leaf.marked, &leaf.text) {
                corrections.entry(typed).or_default().insert(fold_case(found).into_owned());
            }
        }
        if !self.options.are_shown {
            return self.options.write_none(body);
        }
        self.write_node(body.push_raw(",\"highlight\":"), &root, &leaves, Within::default());
        if let (true, Node::Object(members)) = (self.options.has_array, &root) {
            self.write_list(body.push_raw(",\"highlights\":"), members, &leaves);
        }
    }

    /// `path` names the value, and is empty at the top. It recurses no deeper than a document nests.
    fn read<'j>(&mut self, json: &'j str, path: &mut String, leaves: &mut Vec<Leaf<'j>>) -> Node<'j> {
        match json.as_bytes().first() {
            Some(b'{') => {
                let members: indexmap::IndexMap<Text<'j>, &RawValue, foldhash::fast::FixedState> =
                    serde_json::from_str(json).unwrap_or_default();
                let (length, mut nodes) = (path.len(), Vec::new());
                for (Text(key), value) in members {
                    path.extend([if length > 0 { "." } else { "" }, &key]);
                    let objects = &self.options.objects;
                    let is_named = objects.contains(path);
                    if self.fields.iter().any(|(field, _)| is_under(&field.name, path))
                        || objects.iter().any(|object| is_under(path, object))
                    {
                        let node = self.read(value.get(), path, leaves);
                        nodes.push((key, if is_named { Node::Named(node.into()) } else { node }));
                    }
                    path.truncate(length);
                }
                Node::Object(nodes)
            }
            Some(b'[') => {
                let elements: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
                Node::Array(
                    elements.into_iter().map(|element| self.read(element.get(), path, leaves)).collect(),
                )
            }
            _ => {
                let Ok(Text(text)) = serde_json::from_str(json) else {
                    return if json == "null" { Node::Other } else { Node::Plain(json.into()) };
                };
                let Some(at) = self.fields.iter().position(|(field, _)| field.name == *path) else {
                    return Node::Plain(text);
                };
                let field = self.fields[at].0;
                leaves.push(Leaf {
                    field: at,
                    marked: self.highlighter.scan(Some(field.id), &field.word_rules, &text),
                    text,
                });
                Node::Leaf(leaves.len() - 1)
            }
        }
    }

    fn write_node(&self, body: &mut Vec<u8>, node: &Node<'_>, leaves: &[Leaf<'_>], within: Within) {
        match node {
            Node::Object(members) => {
                body.push(b'{');
                let within = Within { object_in_array: within.array, ..within };
                for (key, member) in members {
                    if within.array || within.named || member.has_match(leaves) {
                        self.write_node(body.push_key(key), member, leaves, within);
                    }
                }
                body.push(b'}');
            }
            Node::Named(object) => self.write_node(body, object, leaves, Within { named: true, ..within }),
            Node::Array(elements) => {
                let within = Within { array: true, ..within };
                body.push_list(elements, |body, element| self.write_node(body, element, leaves, within));
            }
            Node::Leaf(at) => self.write_leaf(body.push_raw("{"), &leaves[*at], within.object_in_array),
            Node::Plain(text) => {
                body.push_raw("{\"snippet\":").push_json(&self.options.marks.escaped(text));
                body.push_raw(",\"matched_tokens\":[]}");
            }
            Node::Other => _ = body.push_raw("null"),
        }
    }

    fn snippet<'t>(&self, leaf: &'t Leaf<'_>, marks_all: bool) -> Snippet<'t> {
        leaf.marked.snippet(&leaf.text, &self.options.marks, marks_all || self.fields[leaf.field].1)
    }

    fn write_leaf(&self, body: &mut Vec<u8>, leaf: &Leaf<'_>, marks_all: bool) {
        let snippet = self.snippet(leaf, marks_all);
        body.push_raw("\"snippet\":")
            .push_json(&snippet.text)
            .push_raw(",\"matched_tokens\":")
            .push_json(&snippet.matched);
        if self.fields[leaf.field].1 {
            body.push_raw(",\"value\":").push_json(&leaf.marked.whole(&leaf.text, &self.options.marks).text);
        }
        body.push(b'}');
    }

    /// Each top-level field that matched, best first.
    fn write_list(&self, body: &mut Vec<u8>, members: &[(Cow<'_, str>, Node<'_>)], leaves: &[Leaf<'_>]) {
        let matched = |(index, node): (usize, &Node<'_>)| match node {
            Node::Leaf(at) if node.has_match(leaves) => Some((index, &leaves[*at])),
            _ => None,
        };
        let mut fields = Vec::new();
        for (key, node) in members {
            let (is_array, nodes) = if let Node::Array(elements) = node {
                (true, &elements[..])
            } else {
                (false, std::slice::from_ref(node))
            };
            let mut best: Vec<_> = nodes.iter().enumerate().filter_map(matched).collect();
            best.sort_by_cached_key(|(_, leaf)| Reverse(leaf.marked.quality()));
            best.truncate(MAX_LISTED_ELEMENTS);
            fields.extend((!best.is_empty()).then_some((key, is_array, best)));
        }
        fields.sort_by_cached_key(|(.., best)| (Reverse(best[0].1.marked.quality()), best[0].1.field));
        body.push_list(fields, |body, (key, is_array, best)| {
            body.push_raw("{\"field\":").push_json(key).push(b',');
            if !is_array {
                return self.write_leaf(body, best[0].1, false);
            }
            let marks = &self.options.marks;
            let snippets: Vec<_> = best.iter().map(|(_, leaf)| self.snippet(leaf, false)).collect();
            body.push_raw("\"indices\":").push_list(&best, |body, (index, _)| _ = body.push_json(index));
            body.push_raw(",\"snippets\":")
                .push_list(&snippets, |body, snippet| _ = body.push_json(&snippet.text));
            body.push_raw(",\"matched_tokens\":")
                .push_list(&snippets, |body, snippet| _ = body.push_json(&snippet.matched));
            if self.fields[best[0].1.field].1 {
                body.push_raw(",\"values\":").push_list(&best, |body, (_, leaf)| {
                    _ = body.push_json(&leaf.marked.whole(&leaf.text, marks).text)
                });
            }
            body.push(b'}');
        });
    }
}

impl Node<'_> {
    fn has_match(&self, leaves: &[Leaf<'_>]) -> bool {
        match self {
            Self::Object(members) => members.iter().any(|(_, member)| member.has_match(leaves)),
            Self::Named(object) => object.has_match(leaves),
            Self::Array(elements) => elements.iter().any(|element| element.has_match(leaves)),
            Self::Leaf(at) => !leaves[*at].marked.is_empty(),
            Self::Plain(_) | Self::Other => false,
        }
    }
}
