//! Recognises a password, a token or a private key by its name or its shape.
//!
//! `secrets.rs` uses this on the annotations, volume options and kubelet flags that a plan copies.

/// Words that mark a credential. The word `secret` alone is not here, because it is mostly followed
/// by the name of a Secret.
const CREDENTIAL_WORDS: [&str; 10] = [
    "password",
    "passwd",
    "passphrase",
    "token",
    "apikey",
    "secretkey",
    "accesskey",
    "clientsecret",
    "credentials",
    "authorization",
];
/// Words that mark a credential only if they stand alone, since they are part of many other words.
const SHORT_CREDENTIAL_WORDS: [&str; 3] = ["pass", "pwd", "sig"];
/// The parts of URLs whose path is itself the secret.
const WEBHOOK_URLS: [&str; 6] = [
    "hooks.slack.com/",
    "discord.com/api/webhooks/",
    "discordapp.com/api/webhooks/",
    "webhook.office.com/",
    "api.telegram.org/bot",
    "events.pagerduty.com/integration/",
];
/// How the tokens of GitHub, GitLab, Slack and Vault begin, and any JSON Web Token.
const TOKEN_PREFIXES: [&str; 7] = [
    "ghp_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "hvs.",
    "eyJhbGciOi",
];

/// Lowercases a text and drops `-` and `_`, so that `API_KEY`, `api-key` and `apiKey` are equal.
fn normalised(text: &str) -> String {
    text.to_ascii_lowercase().replace(['-', '_'], "")
}

fn begins_with_colon_or_equals(text: &str) -> bool {
    text.trim_start_matches(['"', '\'', '\\', ' '])
        .starts_with([':', '='])
}

/// Whether a text has something like `password: ` or `password=`.
fn assigns(text: &str, word: &str) -> bool {
    text.split(word).skip(1).any(begins_with_colon_or_equals)
}

/// Whether a text has something like `https://user:password@host`.
fn has_url_with_password(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ', '"', ',']).next().unwrap_or_default();
        authority
            .rsplit_once('@')
            .is_some_and(|(login, _)| login.contains(':'))
    })
}

/// Whether a text has something like `pass=` or `db_pass: `, but not `bypass=`.
fn assigns_short_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(start, _)| {
        let stands_alone = !text[..start].ends_with(|before: char| before.is_ascii_alphanumeric());
        stands_alone && begins_with_colon_or_equals(&text[start + word.len()..])
    })
}

/// Whether a key or a flag ends in a word that marks a credential, as `db-password` does.
fn names_credential(name: &str) -> bool {
    let last_word = name.rsplit(['/', '.', '-', '_']).next().unwrap_or_default();
    let name = normalised(name);
    CREDENTIAL_WORDS.iter().any(|word| name.ends_with(word))
        || SHORT_CREDENTIAL_WORDS.contains(&last_word.to_ascii_lowercase().as_str())
}

/// The words of a command line, or of a list of arguments in JSON or YAML.
fn words(text: &str) -> Vec<&str> {
    let is_separator =
        |character: char| character.is_whitespace() || "\"'\\,[]=".contains(character);
    let words = text.split(is_separator);
    words.filter(|word| !word.is_empty()).collect()
}

/// Whether some words have something like `--token abc`.
fn passes_credential_to_flag(words: &[&str]) -> bool {
    words.windows(2).any(|pair| {
        let flag = pair[0];
        let argument = pair[1];
        flag.starts_with("--") && names_credential(flag) && !argument.starts_with('-')
    })
}

/// Whether a value, or the key under which it stands, shows that the value holds a credential.
pub(super) fn looks_like_credential(key: &str, value: &str) -> bool {
    let lowercase = value.to_ascii_lowercase();
    let normalised_value = normalised(value);
    let words = words(value);
    let is_empty_or_boolean = ["", "true", "false"].contains(&lowercase.as_str());
    let is_private_key = lowercase.contains("begin ") && lowercase.contains("private key");
    let is_token = |word: &&str| TOKEN_PREFIXES.iter().any(|start| word.starts_with(start));
    (names_credential(key) && !is_empty_or_boolean)
        || is_private_key
        || lowercase.contains("bearer ")
        || has_url_with_password(value)
        || WEBHOOK_URLS.iter().any(|url| lowercase.contains(url))
        || CREDENTIAL_WORDS
            .iter()
            .any(|word| assigns(&normalised_value, word))
        || SHORT_CREDENTIAL_WORDS
            .iter()
            .any(|word| assigns_short_word(&lowercase, word))
        || passes_credential_to_flag(&words)
        || words.iter().any(is_token)
}
