//! Calls the functions of the `aws`, `cidr`, `join` and `taint` modules by name.
//!
//! These functions do no I/O, and are called transforms here. The Python and Node packages reach
//! all of them through `transform`, so a new one needs no native code in either package.

use std::net::IpAddr;

use kuberefit::aws::{self, Inventory};
use kuberefit::cidr::{self, IpNet};
use kuberefit::join::{self, Command, Configuration, Token};
use kuberefit::taint::{self, Taint, Toleration};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::{Failure, Outcome};
use super::json::{from_value, invalid_argument, parse_arguments, to_json_with_display_text};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TolerationEdits<'v> {
    #[serde(borrow)]
    add: Vec<&'v str>,
    remove: Vec<&'v str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct JoinParts {
    endpoint: String,
    token: String,
    ca_hashes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct JoinOptions {
    node_name: Option<String>,
    cri_socket: Option<String>,
    taints: Option<Value>,
    kubelet_args: Option<Vec<(String, String)>>,
    ignore_preflight_errors: Option<Vec<String>>,
}

/// Calls the function `name` with a JSON list of arguments, and returns its result as JSON.
pub fn transform(name: &str, arguments_json: &str) -> Outcome<String> {
    let arguments: Vec<Value> = parse_arguments(arguments_json)?;
    let argument = |index: usize| arguments.get(index).unwrap_or(&Value::Null);
    let result = match name {
        "aws.controller" => json!(aws::controller(argument(0))?),
        "aws.select" => {
            let inventory = as_inventory(argument(1))?;
            let settings = from_value(argument(2).clone())?;
            let selection = aws::select(argument(0), &inventory, &settings)?;
            return Ok(to_json_with_display_text(&selection));
        }
        "aws.readLog" => json!(aws::read_log(as_str(argument(0))?)?),
        "aws.readEvent" => json!(aws::read_event(argument(0))?),

        "explain" => {
            return Ok(to_json_with_display_text(&kuberefit::explain(as_str(
                argument(0),
            )?)?));
        }

        "cidr.parse" => json!(as_cidr(argument(0))?),
        "cidr.overlaps" => json!(cidr::overlaps(as_cidr(argument(0))?, as_cidr(argument(1))?)),
        "cidr.nextFree" => {
            let like = as_cidr(argument(0))?;
            let taken = as_list(argument(1), as_cidr)?;
            json!(cidr::next_free(like, &taken))
        }
        "cidr.moveAddress" => {
            let address = as_address(argument(0))?;
            let old = as_cidr(argument(1))?;
            let new = as_cidr(argument(2))?;
            json!(cidr::move_address(address, old, new)?)
        }
        "cidr.rewrite" => {
            let text = as_str(argument(0))?;
            let old = as_cidr(argument(1))?;
            let new = as_cidr(argument(2))?;
            json!(cidr::rewrite(text, old, new))
        }

        "join.caHash" => json!(join::ca_hash(as_str(argument(0))?)?),
        "join.caHashes" => json!(join::ca_hashes(as_str(argument(0))?)?),
        "join.parse" => without_secrets(&as_join_command(argument(0))?),
        "join.exposeCommand" => json!(as_join_command(argument(0))?.expose()),
        "join.exposeToken" => json!(as_join_command(argument(0))?.token().map(Token::expose)),
        "join.exposeNewToken" => {
            let entropy = deserialize_without_quoting(argument(0), "a list of 32 bytes")?;
            json!(Token::from_entropy(&entropy).expose())
        }
        "join.exposeSecret" => {
            let token: Token = as_str(argument(0))?.parse()?;
            let expiration = as_str(argument(1))?;
            let description = as_str(argument(2))?;
            return Ok(token.expose_secret(expiration, description)?);
        }
        "join.exposeConfiguration" => {
            let configuration = join_configuration(argument(0), argument(2))?;
            let minor_version =
                deserialize_without_quoting(argument(1), "a Kubernetes minor version such as 34")?;
            json!(configuration.expose_yaml(minor_version)?)
        }

        "taint.parse" => json!(as_str(argument(0))?.parse::<Taint>()?),
        "taint.parseToleration" => json!(as_str(argument(0))?.parse::<Toleration>()?),
        "taint.validate" => {
            taint::validate(&as_list(argument(0), as_taint_or_toleration)?)?;
            Value::Null
        }
        "taint.validateTolerations" => {
            taint::validate_tolerations(&as_list(argument(0), as_taint_or_toleration)?)?;
            Value::Null
        }
        "taint.tolerates" => {
            let tolerations = as_list(argument(0), as_taint_or_toleration)?;
            let taint = as_taint_or_toleration(argument(1))?;
            json!(taint::tolerates(&tolerations, &taint))
        }
        "taint.edit" => {
            let taints = as_list(argument(0), as_taint_or_toleration)?;
            let edits = as_list(argument(1), as_str)?;
            json!(taint::edit(&taints, &edits)?)
        }
        "taint.editTolerations" => {
            let edits = TolerationEdits::deserialize(argument(1))
                .map_err(|_| expected("`add` and `remove` to be lists of strings"))?;
            let tolerations = as_list(argument(0), as_taint_or_toleration)?;
            json!(taint::edit_tolerations(
                &tolerations,
                &edits.add,
                &edits.remove
            )?)
        }
        _ => unreachable!("there is no transform {name}"),
    };
    Ok(result.to_string())
}

fn expected(what: &str) -> Failure {
    invalid_argument(format!("expected {what}"))
}

fn as_str(value: &Value) -> Outcome<&str> {
    value.as_str().ok_or_else(|| expected("a string"))
}

fn as_list<'v, T>(value: &'v Value, convert: fn(&'v Value) -> Outcome<T>) -> Outcome<Vec<T>> {
    // As in an intent, one string stands for a list of one.
    if value.is_string() {
        return Ok(vec![convert(value)?]);
    }
    let items = value.as_array().ok_or_else(|| expected("a list"))?;
    items.iter().map(convert).collect()
}

fn as_cidr(value: &Value) -> Outcome<IpNet> {
    Ok(cidr::parse(as_str(value)?)?)
}

fn as_address(value: &Value) -> Outcome<IpAddr> {
    let text = as_str(value)?.trim();
    text.parse()
        .map_err(|_| expected("an IP address such as 10.1.0.7"))
}

/// Reads a list of outputs of the AWS CLI.
fn as_inventory(outputs: &Value) -> Outcome<Inventory> {
    let mut inventory = Inventory::default();
    for (index, output) in as_list(outputs, as_str)?.into_iter().enumerate() {
        inventory
            .add(output)
            .map_err(|error| error.in_file(format!("outputs[{index}]")))?;
    }
    Ok(inventory)
}

/// Reads a taint or a toleration. It refuses a field that would otherwise be dropped silently, such
/// as `toleration_seconds` written for `tolerationSeconds`.
fn as_taint_or_toleration<T: DeserializeOwned + Serialize>(value: &Value) -> Outcome<T> {
    let Some(given_fields) = value.as_object() else {
        return Err(expected("an object with the Kubernetes API's fields"));
    };
    let object: T = from_value(value.clone())?;
    let kept_fields = json!(object);
    for (key, given) in given_fields {
        let is_set = !given.is_null() && given != "";
        if is_set && kept_fields.get(key).is_none() {
            return Err(invalid_argument(format!(
                "unknown field {key:?}; use the Kubernetes API's field names"
            )));
        }
    }
    Ok(object)
}

/// Deserialises a value that may hold a token. On failure it reports only `expectation`, because
/// serde's own error message would quote the value.
fn deserialize_without_quoting<T: DeserializeOwned>(
    value: &Value,
    expectation: &str,
) -> Outcome<T> {
    T::deserialize(value).map_err(|_| expected(expectation))
}

/// Reads a `kubeadm join` command, given either as text or as its parts.
fn as_join_command(value: &Value) -> Outcome<Command> {
    if let Some(text) = value.as_str() {
        return Ok(text.parse()?);
    }
    let expectation = "a join command, or its `endpoint`, `token` and `caHashes`";
    let parts: JoinParts = deserialize_without_quoting(value, expectation)?;
    let token = parts.token.parse()?;
    Ok(Command::new(parts.endpoint, token, parts.ca_hashes)?)
}

/// Returns the parts of a join command that are safe to log.
fn without_secrets(command: &Command) -> Value {
    json!({
        "endpoint": command.endpoint(),
        "tokenId": command.token().map(Token::id),
        "caHashes": command.ca_hashes(),
        "controlPlane": command.is_control_plane(),
        "nodeName": command.node_name(),
        "criSocket": command.cri_socket(),
        "text": command.to_string(),
    })
}

/// Converts a join command to a JoinConfiguration. An option overrides the command's own flag.
fn join_configuration(command: &Value, options: &Value) -> Outcome<Configuration> {
    let expectation = "only these options: the node name and the CRI socket as strings, a list \
                       of taints, a list of kubelet [name, value] pairs, and a list of preflight \
                       checks to ignore";
    let options: JoinOptions = deserialize_without_quoting(options, expectation)?;
    let mut configuration = Configuration::try_from(&as_join_command(command)?)?;
    if let Some(node_name) = options.node_name {
        configuration.node_name = Some(node_name);
    }
    if let Some(cri_socket) = options.cri_socket {
        configuration.cri_socket = Some(cri_socket);
    }
    if let Some(checks) = options.ignore_preflight_errors {
        configuration.ignore_preflight_errors = checks;
    }
    configuration.taints = match &options.taints {
        Some(taints) => Some(as_list(taints, as_taint_or_toleration)?),
        None => None,
    };
    configuration.kubelet_args = options.kubelet_args.unwrap_or_default();
    Ok(configuration)
}
