//! Bootstrap tokens and certificate keys, in types that do not print their secrets.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};
use x509_cert::der::DateTime;

use super::validate::is_64_hex_digits;
use crate::error::{Error, Result};

const ALPHABET: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
const ID_LENGTH: usize = 6;
/// The offset of the secret in a token, which is after the id and a dot.
const SECRET_START: usize = ID_LENGTH + 1;
const SECRET_LENGTH: usize = 16;
const TOKEN_LENGTH: usize = SECRET_START + SECRET_LENGTH;
/// What is printed in place of a secret. It is as long as a token's secret.
pub(super) const MASK: &str = "****************";

/// A bootstrap token: a public id of 6 characters, a dot, and a secret of 16 characters.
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
    /// Derives a token from random bytes. Take them from the system's random source.
    pub fn from_entropy(bytes: &[u8; 32]) -> Self {
        // The characters are the low base-36 digits of one 256-bit number. Taking each byte modulo
        // 36 instead would make four of the characters more likely than the others.
        let mut number = *bytes;
        let mut token = String::with_capacity(TOKEN_LENGTH);
        for index in 0..TOKEN_LENGTH {
            if index == ID_LENGTH {
                token.push('.');
            } else {
                let digit = divide_in_place(&mut number, ALPHABET.len());
                token.push(char::from(ALPHABET[digit]));
            }
        }
        Self(token)
    }

    /// The public part, which names the token's Secret and is enough for `kubeadm token delete`.
    pub fn id(&self) -> &str {
        &self.0[..ID_LENGTH]
    }

    /// The whole token, as `id.secret`.
    pub fn expose(&self) -> String {
        self.0.clone()
    }

    /// The Secret that makes a cluster accept this token, as JSON. It holds the whole token.
    ///
    /// # Errors
    ///
    /// Fails if the expiration is not an RFC 3339 time. Kubernetes would store such a Secret, but
    /// treat the token as expired.
    pub fn expose_secret(&self, expiration: &str, description: &str) -> Result<String> {
        if !is_rfc_3339(expiration) {
            let message = "the expiration must be an RFC 3339 time from 1970 on, such as \
                           2030-01-31T12:00:00Z";
            return Err(Error::new("expiration-invalid", message));
        }
        Ok(self.secret_manifest(expiration, description).to_string())
    }

    /// Like [`Self::expose_secret`], but it does not check the expiration.
    pub(crate) fn secret_manifest(&self, expiration: &str, description: &str) -> Value {
        let mut data = Map::new();
        let mut add = |key: &str, value: &str| {
            data.insert(key.to_owned(), STANDARD.encode(value).into());
        };
        add(
            "auth-extra-groups",
            "system:bootstrappers:kubeadm:default-node-token",
        );
        if !description.is_empty() {
            add("description", description);
        }
        add("expiration", expiration);
        add("token-id", self.id());
        add("token-secret", &self.0[SECRET_START..]);
        add("usage-bootstrap-authentication", "true");
        add("usage-bootstrap-signing", "true");

        let name = format!("bootstrap-token-{}", self.id());
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": "kube-system"},
            "type": "bootstrap.kubernetes.io/token",
            "data": data,
        })
    }
}

/// Divides a big-endian number by `divisor`, and returns the remainder.
fn divide_in_place(number: &mut [u8], divisor: usize) -> usize {
    let mut remainder = 0;
    for byte in number {
        let dividend = remainder * 256 + usize::from(*byte);
        *byte = (dividend / divisor) as u8;
        remainder = dividend % divisor;
    }
    remainder
}

fn is_token(text: &[u8]) -> bool {
    let is_in_alphabet = |part: &[u8]| part.iter().all(|byte| ALPHABET.contains(byte));
    text.len() == TOKEN_LENGTH
        && text[ID_LENGTH] == b'.'
        && is_in_alphabet(&text[..ID_LENGTH])
        && is_in_alphabet(&text[SECRET_START..])
}

/// Masks the secret half of everything in the text that looks like a token.
pub(super) fn mask_tokens(text: &str) -> String {
    let mut masked = text.to_owned();
    for (start, window) in text.as_bytes().windows(TOKEN_LENGTH).enumerate() {
        if is_token(window) {
            masked.replace_range(start + SECRET_START..start + TOKEN_LENGTH, MASK);
        }
    }
    masked
}

/// The form of a date and time, with a zero for each digit.
const DATE_TIME_PATTERN: &str = "0000-00-00T00:00:00";

/// Whether the text is an RFC 3339 time, by the strict rules of Go's parser. Date libraries also
/// accept a space in place of the `T`, or a time without seconds.
fn is_rfc_3339(text: &str) -> bool {
    let Some((date_time, rest)) = text.split_at_checked(DATE_TIME_PATTERN.len()) else {
        return false;
    };
    is_date_time(date_time) && is_time_zone(skip_fraction(rest))
}

fn is_date_time(text: &str) -> bool {
    let has_right_form = text.replace(is_digit, "0") == DATE_TIME_PATTERN;
    has_right_form && format!("{text}Z").parse::<DateTime>().is_ok()
}

/// Skips a fraction of a second, such as `.250`.
fn skip_fraction(text: &str) -> &str {
    match text.strip_prefix('.') {
        Some(digits) if digits.starts_with(is_digit) => digits.trim_start_matches(is_digit),
        _ => text,
    }
}

fn is_time_zone(text: &str) -> bool {
    match text.strip_prefix(['+', '-']) {
        // An offset is valid if it would be a valid time of day.
        Some(offset) => is_date_time(&format!("2000-01-01T{offset}:00")),
        None => text == "Z",
    }
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

/// Removes the byte order mark and white space that a value read from a file may have.
fn trim_pasted(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = trim_pasted(text);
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
        let text = trim_pasted(text);
        if is_64_hex_digits(text) {
            return Ok(Self(text.to_owned()));
        }
        let message = "a certificate key is 64 hexadecimal digits; `kubeadm init phase \
                       upload-certs --upload-certs` prints one";
        Err(Error::new("certificate-key-invalid", message))
    }
}

impl fmt::Debug for CertificateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CertificateKey({MASK})")
    }
}
