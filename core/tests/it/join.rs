//! The `join` module. The certificates were made, and their hashes taken, with OpenSSL.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kuberefit::Error;
use kuberefit::join::{self, Command, Configuration, Token};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

const RSA: &str = include_str!("../certificates/rsa.crt");
const EC: &str = include_str!("../certificates/ec.crt");
const RSA_HASH: &str = "sha256:7f813f559ef9329d2e77751190d1b317f66d689c58318459a049e87169f2e75a";
const EC_HASH: &str = "sha256:6fdc3a104ab38d69ce33b1c700e4912b6493e3dadadb1111b9bb8e63cf98da2d";
const TOKEN: &str = "abcdef.s3cr3ts3cr3ts3cr";
const KEY: &str = "c0ffeec0ffeec0ffeec0ffeec0ffeec0ffeec0ffeec0ffeec0ffeec0ffeec0ff";

fn worker() -> String {
    format!(
        "kubeadm join 192.0.2.10:6443 --token {TOKEN} --discovery-token-ca-cert-hash {RSA_HASH}"
    )
}

fn control_plane() -> String {
    let node_flags = "--apiserver-advertise-address 192.0.2.12 --apiserver-bind-port 7443 --node-name 123 --patches /p";
    let more = "--tls-bootstrap-token ghijkl.s3cr3ts3cr3ts3cr --skip-phases preflight --ignore-preflight-errors Swap,Mem";
    format!(
        "{} --control-plane --certificate-key {KEY} {node_flags} {more}",
        worker()
    )
}

fn configured(command: &str) -> Result<Configuration, Error> {
    Configuration::try_from(&command.parse::<Command>()?)
}

/// The JoinConfiguration that is written for Kubernetes 1.`minor`.
fn written(configuration: &Configuration, minor: u32) -> Value {
    serde_yaml::from_str(&configuration.expose_yaml(minor).unwrap()).unwrap()
}

fn kubeconfig(pem: &str) -> String {
    let cluster = json!({"server": "https://192.0.2.10:6443", "certificate-authority-data": STANDARD.encode(pem)});
    format!("apiVersion: v1\nkind: Config\nclusters:\n- name: ''\n  cluster: {cluster}\n")
}

fn assert_shows_no_secret(value: &(impl std::fmt::Debug + std::fmt::Display)) {
    let shown = format!("{value} {value:?} {value:#?}");
    assert!(
        !shown.contains("s3cr3t") && !shown.contains("c0ffee"),
        "{shown}"
    );
}

#[test]
fn a_command_is_read_however_it_was_pasted() {
    let plain = worker();
    for pasted in [
        format!("\u{feff}$ {plain} \r\n"),
        format!("\n  # {plain} # for workers\n# and a remark\n"),
        plain.replace(" --", " \\  \r\n\t--"),
        plain.replace(" --", " \\\n\n  --"),
        plain.replace(" --", " \\ --"),
        plain.replace(' ', "\u{a0}"),
        plain.replace("token ", "token=").replace("hash ", "hash="),
        plain
            .replace(TOKEN, &format!("\"{TOKEN}\""))
            .replace("sha256:", "'sha256':\\\n"),
        plain.replace(" 192.0.2.10:6443", "") + " 192.0.2.10:6443",
    ] {
        assert_eq!(
            pasted.parse::<Command>().unwrap().expose(),
            plain,
            "{pasted}"
        );
    }
    assert_eq!(
        Command::new(
            "192.0.2.10:6443",
            TOKEN.parse().unwrap(),
            vec![RSA_HASH.into()]
        ),
        plain.parse()
    );
    assert_eq!(
        format!("{plain},{EC_HASH}")
            .parse::<Command>()
            .unwrap()
            .ca_hashes(),
        [RSA_HASH, EC_HASH]
    );
    for kept in [
        format!("sudo -E -u root /usr/bin/{plain} --control-plane=false --v 5"),
        format!("kubeadm join --discovery-file 'my cluster.conf' --tls-bootstrap-token {TOKEN}"),
        "kubeadm join --config join.yaml".into(),
    ] {
        assert_eq!(kept.parse::<Command>().unwrap().expose(), kept);
    }
}

#[test]
fn what_would_need_a_guess_is_refused_without_quoting_a_secret() {
    let plain = worker();
    for (pasted, said) in [
        (plain.replace(" --d", "\n --d"), "line 2: the command ended"),
        (
            plain.split(" --d").next().unwrap().into(),
            "hash is missing",
        ),
        (plain.replace(":6443", ""), "a host and a port"),
        (plain.replace("--token ", ""), "belongs to no flag"),
        (plain.replace("--token ", "--token"), "is not known"),
        (plain.replace("--token", "--tokn"), "did you mean --token?"),
        (plain.replace(TOKEN, ""), "--token needs a value"),
        (plain.replace(TOKEN, &TOKEN[1..]), "a bootstrap token is"),
        (plain.replace(RSA_HASH, KEY), "copied whole"),
        (
            format!("{plain} --certificate-key {}", &KEY[1..]),
            "a certificate key is",
        ),
        (
            format!("{plain} --node-name \"$(hostname)\""),
            "only a shell",
        ),
        (format!("{plain} && reboot"), "only a shell"),
        (format!("{plain} --node-name 'a"), "not closed"),
        (format!("{plain} --config join.yaml"), "cannot be mixed"),
        (format!("{plain} \\"), "next line"),
        (format!("echo {plain}"), "is not `kubeadm join`"),
        (String::new(), "is not `kubeadm join`"),
    ] {
        let error = pasted.parse::<Command>().unwrap_err();
        assert!(error.to_string().contains(said), "{pasted}: {error}");
        assert_shows_no_secret(&error);
    }
}

#[test]
fn no_secret_shows_in_debug_or_display() {
    assert_shows_no_secret(&TOKEN.parse::<Token>().unwrap());
    let pasted = format!(
        "sudo HTTPS_PROXY=http://me:s3cr3t@proxy {} --log-file /tmp/{TOKEN}.log",
        control_plane()
    );
    assert_shows_no_secret(&pasted.parse::<Command>().unwrap());
    assert_shows_no_secret(&format!("{:?}", configured(&pasted).unwrap()));
}

#[test]
fn a_token_has_its_secret_if_go_can_read_the_expiration() {
    let token: Token = format!("{TOKEN}\n").parse().unwrap();
    let secret: Value =
        serde_json::from_str(&token.expose_secret("2030-01-31T12:00:00Z", "").unwrap()).unwrap();
    assert_eq!(
        secret["metadata"],
        json!({"name": "bootstrap-token-abcdef", "namespace": "kube-system"})
    );
    assert_eq!(secret["data"]["token-secret"], STANDARD.encode(&TOKEN[7..]));
    assert_eq!(secret["data"].as_object().unwrap().len(), 6);
    assert!(
        token
            .expose_secret("2028-02-29T23:59:59.123-08:00", "for w1")
            .is_ok()
    );
    // The first of these is the empty string.
    let wrong = "|24h|2030-01-31|2030-01-31 12:00:00Z|2030-01-31T12:00:00|2030-02-29T12:00:00Z|2030-01-31T12:00:60Z\
                 |2030-01-31T12:00:00.Z|2030-01-31T12:00:00+0100|2030-01-31T12:00:00+25:00";
    for expiration in wrong.split('|') {
        assert_eq!(
            token.expose_secret(expiration, "").unwrap_err().code(),
            "expiration-invalid",
            "{expiration}"
        );
    }
}

#[test]
fn the_hash_is_of_the_public_key_wherever_the_certificate_is() {
    let info = json!({"kind": "ConfigMap", "data": {"kubeconfig": kubeconfig(RSA)}});
    let pasted = format!("\u{feff}subject=CN\n{RSA}{RSA}").replace('\n', "\r\n");
    let indented = RSA.replace('\n', "\n    ");
    for text in [
        RSA,
        &pasted,
        &indented,
        &kubeconfig(RSA),
        &info.to_string(),
        &serde_yaml::to_string(&info).unwrap(),
    ] {
        assert_eq!(join::ca_hash(text).unwrap(), RSA_HASH, "{text}");
    }
    let bundle = kubeconfig(&format!("{RSA}{EC}"));
    assert_eq!(join::ca_hashes(&bundle).unwrap(), [RSA_HASH, EC_HASH]);
    let two = kubeconfig(RSA)
        + &format!(
            "- {{name: b, cluster: {{certificate-authority-data: {}}}}}\n",
            STANDARD.encode(EC)
        );
    assert_eq!(
        [&bundle, &two].map(|text| join::ca_hash(text).unwrap_err().code()),
        ["ca-ambiguous"; 2]
    );
    let chosen = two + "current-context: c\ncontexts: [{name: c, context: {cluster: b}}]";
    assert_eq!(join::ca_hash(&chosen).unwrap(), EC_HASH);
    let cut = format!("{RSA}{}", &EC[..200]);
    let key = RSA.replace("CERTIFICATE", "PRIVATE KEY");
    for text in [
        "",
        "[]",
        TOKEN,
        &format!("a: *{TOKEN}"),
        &cut,
        &key,
        &RSA.replacen("MII", "AAA", 1),
    ] {
        let error = join::ca_hashes(text).unwrap_err();
        assert_eq!(error.code(), "ca-invalid", "{text}");
        assert_shows_no_secret(&error);
    }
}

#[test]
fn a_configuration_keeps_the_flags_of_its_command_or_refuses() {
    let file = written(&configured(&control_plane()).unwrap(), 34);
    let local = json!({"advertiseAddress": "192.0.2.12", "bindPort": 7443});
    assert_eq!(
        file["controlPlane"],
        json!({"certificateKey": KEY, "localAPIEndpoint": local})
    );
    assert_eq!(
        file["nodeRegistration"],
        json!({"name": "123", "ignorePreflightErrors": ["Swap", "Mem"]})
    );
    assert_eq!(
        file["discovery"]["tlsBootstrapToken"],
        "ghijkl.s3cr3ts3cr3ts3cr"
    );
    assert_eq!(file["patches"]["directory"], json!("/p"));
    assert_eq!(file["skipPhases"], json!(["preflight"]));
    assert_eq!(
        written(&configured(&(worker() + " --control-plane")).unwrap(), 34)["controlPlane"],
        json!({})
    );
    for (flag, code) in [
        ("--dry-run", "join-unsupported"),
        ("--apiserver-bind-port 1", "join-invalid"),
        ("--node-name W1", "join-invalid"),
    ] {
        let outcome = configured(&format!("{} {flag}", worker()))
            .and_then(|configuration| configuration.expose_yaml(34));
        assert_eq!(outcome.unwrap_err().code(), code);
    }
}

#[test]
fn the_version_decides_the_shape() {
    let mut configuration = configured(&worker()).unwrap();
    configuration.kubelet_args.push(("a".into(), "on".into()));
    for (minor, version, args) in [
        (22, "3", json!({"a": "on"})),
        (30, "3", json!({"a": "on"})),
        (31, "4", json!([{"name": "a", "value": "on"}])),
    ] {
        let file = written(&configuration, minor);
        assert_eq!(
            file["apiVersion"],
            format!("kubeadm.k8s.io/v1beta{version}")
        );
        assert_eq!(file["nodeRegistration"]["kubeletExtraArgs"], args);
        assert!(
            configuration
                .expose_yaml(minor)
                .unwrap()
                .contains(": \"on\"\n")
        );
    }
    assert_eq!(
        configuration.expose_yaml(21).unwrap_err().code(),
        "join-unsupported"
    );
    configuration.kubelet_args.push(("a".into(), "off".into()));
    assert_eq!(
        configuration.expose_yaml(30).unwrap_err().code(),
        "join-unsupported"
    );
    assert!(configuration.expose_yaml(31).is_ok());
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn a_printed_command_reads_back_the_same(
        entropy: [u8; 32],
        endpoint in select(&["192.0.2.10:6443", "[2001:db8::a]:443", "API.example.com:1"][..]),
        gap in select(&[" ", " \\\n", "\t\\ \r\n  "][..]),
        name in "[ -~é]{1,20}",
    ) {
        let token = Token::from_entropy(&entropy);
        let plain = Command::new(endpoint, token.clone(), vec![EC_HASH.into()]).unwrap().expose().replace(' ', gap);
        let command: Command = format!("{plain} --node-name={}", shlex::try_quote(&name).unwrap()).parse().unwrap();
        prop_assert_eq!(command.endpoint(), Some(endpoint));
        prop_assert_eq!(command.token(), Some(&token));
        prop_assert_eq!(command.node_name(), Some(&*name));
        prop_assert!(!command.to_string().contains(&token.expose()[7..]));
        prop_assert_eq!(command.expose().parse(), Ok(command));
    }

    #[test]
    fn a_damaged_command_is_refused_without_its_secrets(at in 0..250usize, cut in 0..9usize, new in "[ -~\né]{0,3}") {
        let mut pasted = control_plane();
        pasted.replace_range(at..at + cut, &new);
        match pasted.parse::<Command>() {
            Ok(command) => prop_assert_eq!(command.expose().parse(), Ok(command)),
            Err(error) => assert_shows_no_secret(&error),
        }
    }
}

/// Against the real kubeadm, which validates with no network.
mod kubeadm {
    use std::path::{Path, PathBuf};
    use std::{env, fs, process};

    use super::*;

    /// What a program prints, or why it fails.
    fn run(command: &mut process::Command) -> Result<String, String> {
        let output = command.output().expect("the program is not installed");
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() {
            Ok(text(output.stdout))
        } else {
            Err(text(output.stderr))
        }
    }

    fn validate(folder: &Path, config: &str) -> Result<String, String> {
        fs::write(folder.join("join.yaml"), config).unwrap();
        let program =
            PathBuf::from(env::var_os("KUBECTL").unwrap_or_default()).with_file_name("kubeadm");
        run(process::Command::new(program)
            .args(["config", "validate", "--config"])
            .arg(folder.join("join.yaml")))
    }

    #[test]
    #[ignore = "needs the lab; run `make test-live`"]
    fn accepts_our_configurations_in_both_versions() {
        let folder = tempfile::tempdir().unwrap();
        let validate = |config: &str| validate(folder.path(), config);
        let unpinned = format!(
            "kubeadm join [::1]:6443 --token {TOKEN} --discovery-token-unsafe-skip-ca-verification"
        );
        let member = worker() + " --control-plane --apiserver-advertise-address 192.0.2.12";
        for command in [worker(), control_plane(), unpinned, member] {
            let mut configuration = configured(&command).unwrap();
            configuration.cri_socket = Some(format!("unix://{}/cri.sock", folder.path().display()));
            configuration.taints = Some(vec!["gpu=on:NoSchedule".parse().unwrap()]);
            configuration.kubelet_args = vec![
                ("max-pods".into(), "50".into()),
                ("fail-swap-on".into(), "false".into()),
            ];
            for (minor, ours, other) in [(30, "v1beta3", "v1beta4"), (31, "v1beta4", "v1beta3")] {
                let file = configuration.expose_yaml(minor).unwrap();
                validate(&file).unwrap();
                assert!(
                    validate(&file.replace(ours, other))
                        .unwrap_err()
                        .contains("kubeletExtraArgs")
                );
                assert!(
                    validate(&file.replace(TOKEN, "short"))
                        .unwrap_err()
                        .contains("token")
                );
            }
        }
    }

    /// kubeadm prints a hash only after calling an API server, so OpenSSL stands in for it.
    #[test]
    #[ignore = "needs the lab; run `make test-live`"]
    fn our_hash_is_openssls_for_each_kind_of_key() {
        let folder = tempfile::tempdir().unwrap();
        for key in [
            "rsa:2048",
            "rsa:3072",
            "ec -pkeyopt ec_paramgen_curve:P-384",
            "ed25519",
        ] {
            let script = format!(
                "openssl req -x509 -newkey {key} -nodes -keyout ca.key -subj /CN=kubernetes -out ca.crt &&
                 openssl x509 -in ca.crt -pubkey -noout | openssl pkey -pubin -outform der | openssl dgst -sha256 -r"
            );
            let theirs = run(process::Command::new("sh")
                .args(["-c", &script])
                .current_dir(&folder))
            .unwrap();
            let ours = join::ca_hash(&fs::read_to_string(folder.path().join("ca.crt")).unwrap());
            assert_eq!(ours.unwrap(), format!("sha256:{}", &theirs[..64]));
        }
    }
}
