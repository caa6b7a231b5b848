//! Actions: which ones a key may be given, and what each one covers.

const VERBS: [&str; 7] = ["*", "list", "get", "create", "upsert", "update", "delete"];
const DOCUMENT_VERBS: [&str; 3] = ["search", "import", "export"];

/// Typesense's resources that no route here asks for. They grant nothing, but its keys must carry over.
const UNSERVED: [&str; 14] = [
    "analytics/aggregate_events",
    "conversations/models",
    "curations",
    "health",
    "health_with_rusage",
    "limits/active",
    "limits/exceeds",
    "nl_search_models",
    "operations/reset_peers",
    "operations/vote",
    "personalization/models",
    "proxy",
    "proxy_sse",
    "stemming/dictionaries/import",
];

/// A resource stands for those under it too, so `analytics:*` covers `analytics/events:create`.
fn stands_for(resource: &str, wanted: &str) -> bool {
    wanted.strip_prefix(resource).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(super) fn covers(granted: &str, asked: &str) -> bool {
    let (Some((resource, verb)), Some((wanted, wanted_verb))) =
        (granted.split_once(':'), asked.split_once(':'))
    else {
        return granted == "*";
    };
    (verb == "*" || verb == wanted_verb) && stands_for(resource, wanted)
}

/// Whether it means something here or in Typesense. `served` are the actions that routes ask for.
///
/// Any resource takes any of the usual verbs, since Typesense's manual lists pairs that no route
/// asks for, such as `aliases:create`.
pub(super) fn is_known(action: &str, served: &[&str]) -> bool {
    let Some((resource, verb)) = action.split_once(':') else { return action == "*" };
    let mut resources = served.iter().filter_map(|action| Some(action.split_once(':')?.0)).chain(UNSERVED);
    let is_verb = VERBS.contains(&verb) || (resource == "documents" && DOCUMENT_VERBS.contains(&verb));
    (is_verb && resources.any(|known| stands_for(resource, known)))
        || served.iter().any(|asked| covers(action, asked))
}
