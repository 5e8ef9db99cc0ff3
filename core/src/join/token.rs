//! The two secrets of a join, in types that do not print them.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};
use x509_cert::der::DateTime;

use crate::error::{Error, Result};

const ALPHABET: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
const ID: usize = 6;
const SECRET: usize = 16;
const LENGTH: usize = ID + 1 + SECRET;
pub(super) const MASK: &str = "****************";

/// A bootstrap token: a public id of 6 characters, a dot, and 16 secret ones.
///
/// `Debug` and `Display` show only the id.
///
/// ```
/// use kuberefit::join::Token;
///
/// let token = Token::from_entropy(&[7; 32]); // Take these from the system's random source.
/// assert!(token.expose().starts_with(token.id()) && token.to_string().ends_with("****"));
/// assert!(token.expose_secret("2030-01-31T12:00:00Z", "For w3")?.contains("bootstrap-token-"));
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    /// The token that these bytes stand for. Take them from the system's random source.
    pub fn from_entropy(bytes: &[u8; 32]) -> Self {
        // The low base-36 digits of one 256-bit number. A byte for each character would favour four of them.
        let mut number = *bytes;
        let mut digit = || {
            let mut rest = 0;
            for byte in &mut number {
                let part = rest << 8 | usize::from(*byte);
                (*byte, rest) = ((part / ALPHABET.len()) as u8, part % ALPHABET.len());
            }
            char::from(ALPHABET[rest])
        };
        Self(
            (0..LENGTH)
                .map(|at| if at == ID { '.' } else { digit() })
                .collect(),
        )
    }

    /// The public part, which names the token's Secret and is enough for `kubeadm token delete`.
    pub fn id(&self) -> &str {
        &self.0[..ID]
    }

    /// The whole token, `id.secret`.
    pub fn expose(&self) -> String {
        self.0.clone()
    }

    /// The Secret that makes a cluster accept this token, as JSON. It holds the whole token.
    ///
    /// # Errors
    ///
    /// The expiration is not RFC 3339. Kubernetes would store it, and take the token as expired.
    pub fn expose_secret(&self, expiration: &str, description: &str) -> Result<String> {
        if !is_rfc_3339(expiration) {
            let message = "the expiration must be an RFC 3339 time from 1970 on, such as 2030-01-31T12:00:00Z";
            return Err(Error::new("expiration-invalid", message));
        }
        Ok(self.secret_manifest(expiration, description).to_string())
    }

    /// Like [`Self::secret`], but the caller vouches for the expiration.
    pub(crate) fn secret_manifest(&self, expiration: &str, description: &str) -> Value {
        let data: Map<String, Value> = [
            (
                "auth-extra-groups",
                "system:bootstrappers:kubeadm:default-node-token",
            ),
            ("description", description),
            ("expiration", expiration),
            ("token-id", self.id()),
            ("token-secret", &self.0[ID + 1..]),
            ("usage-bootstrap-authentication", "true"),
            ("usage-bootstrap-signing", "true"),
        ]
        .into_iter()
        .filter(|&entry| entry != ("description", ""))
        .map(|(key, value)| (key.to_owned(), STANDARD.encode(value).into()))
        .collect();
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": format!("bootstrap-token-{}", self.id()), "namespace": "kube-system"},
            "type": "bootstrap.kubernetes.io/token",
            "data": data,
        })
    }
}

fn is_token(text: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| {
        if at == ID {
            *byte == b'.'
        } else {
            ALPHABET.contains(byte)
        }
    };
    text.len() == LENGTH && text.iter().enumerate().all(fits)
}

/// Text without the secret half of anything in it that looks like a token.
pub(super) fn masked(text: &str) -> String {
    let mut out = text.to_owned();
    for (at, _) in text
        .as_bytes()
        .windows(LENGTH)
        .enumerate()
        .filter(|(_, part)| is_token(part))
    {
        out.replace_range(at + ID + 1..at + LENGTH, MASK);
    }
    out
}

/// As strict as Go: date libraries also take a space for the `T`, or a time with no seconds.
fn is_rfc_3339(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let is_time = |time: &str| time.replace(is_digit, "0") == "0000-00-00T00:00:00";
    let is_real = |time: &str| is_time(time) && format!("{time}Z").parse::<DateTime>().is_ok();
    let Some((time, rest)) = text.split_at_checked(19) else {
        return false;
    };
    let fraction = rest
        .strip_prefix('.')
        .filter(|digits| digits.starts_with(is_digit));
    let zone = fraction.map_or(rest, |digits| digits.trim_start_matches(is_digit));
    let is_offset = |offset: &str| is_real(&format!("2000-01-01T{offset}:00"));
    is_real(time) && (zone == "Z" || zone.strip_prefix(['+', '-']).is_some_and(is_offset))
}

fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = trimmed(text);
        if is_token(text.as_bytes()) {
            return Ok(Self(text.to_owned()));
        }
        let message = "a bootstrap token is 6 lower-case letters or digits, a dot, and 16 more; \
                       `kubeadm token create` makes one";
        Err(Error::new("token-invalid", message))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{MASK}", self.id())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Token({self})")
    }
}

/// The key that decrypts the control plane's uploaded certificates. `Debug` shows none of it.
#[derive(Clone, PartialEq, Eq)]
pub struct CertificateKey(String);

impl CertificateKey {
    /// The key, in hexadecimal.
    pub fn expose(&self) -> String {
        self.0.clone()
    }
}

impl FromStr for CertificateKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = trimmed(text);
        if super::is_32_bytes(text) {
            return Ok(Self(text.to_owned()));
        }
        let message = "a certificate key is 64 hexadecimal digits; \
                       `kubeadm init phase upload-certs --upload-certs` prints one";
        Err(Error::new("certificate-key-invalid", message))
    }
}

impl fmt::Debug for CertificateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CertificateKey({MASK})")
    }
}
