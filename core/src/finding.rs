//! Findings, which are the blockers, risks and notes that a job reports to a plan's reviewer.
//!
//! Every finding's code is listed here under its severity. `docs/findings.md` explains each one.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::snapshot::{Need, ObjectRef};

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Severity {
    /// The change cannot work. The plan has no phases.
    Blocker,
    /// The change may cost downtime or data, or a check could not run. The plan can be applied only
    /// if the intent lists the finding's code under `accept`.
    Risk,
    /// The finding is only for information, and does not stop the plan.
    Note,
}

/// Something found while planning, with what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name, such as `range-overlap`.
    pub code: String,
    /// How much it matters.
    pub severity: Severity,
    /// What was found.
    pub message: String,
    /// What to do.
    pub remedy: String,
    /// Where it was found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<Place>,
    /// YAML that the remedy says to put somewhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
    /// Commands that the remedy calls for. They are only ever shown, never run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
}

/// The file of the snapshot, or the object, that a finding is about.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Place {
    /// A path in the snapshot folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// A line of that file, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// An object's kind and name, such as `Pod shop/web-0`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// That object's kind. A plan that the first release stored has only `object`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// That object's namespace, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// That object's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The path of a field of that object, such as `spec.ingress[0].from[0].ipBlock.cidr`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// What is there, in a few words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Place {
    pub(crate) fn file(path: impl Into<String>, line: impl Into<Option<usize>>) -> Self {
        Self {
            file: Some(path.into()),
            line: line.into(),
            ..Self::default()
        }
    }

    pub(crate) fn whole_file(path: impl Into<String>) -> Self {
        let no_line = None;
        Self::file(path, no_line)
    }

    pub(crate) fn object(id: &ObjectRef) -> Self {
        Self {
            object: Some(id.to_string()),
            kind: Some(id.kind.clone()),
            namespace: Some(id.namespace.clone()).filter(|namespace| !namespace.is_empty()),
            name: Some(id.name.clone()),
            ..Self::default()
        }
    }

    /// Adds a few words about what was found at this place.
    pub(crate) fn with_detail(self, detail: impl fmt::Display) -> Self {
        Self {
            detail: Some(detail.to_string()),
            ..self
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.object.iter().chain(&self.file).map(String::as_str));
        formatter.write_str(&names.join(" in "))?;
        if let Some(line) = self.line {
            write!(formatter, ", line {line}")?;
        }
        if let Some(detail) = &self.detail {
            write!(formatter, ": {detail}")?;
        }
        Ok(())
    }
}

/// Declares `Code`, and the table `Code::ALL` of names and severities. Both are in the same order,
/// so `code as usize` is the code's index in the table.
macro_rules! codes {
    ($($severity:ident { $($code:ident = $name:literal),* $(,)? })*) => {
        /// Every kind of finding. A code always has the same severity, so listing a risk's code
        /// under `accept` can never accept a blocker.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Code { $($($code,)*)* }

        impl Code {
            pub(crate) const ALL: &[(&str, Severity)] = &[$($(($name, Severity::$severity),)*)*];
        }
    };
}

codes! {
    Blocker {
        InputMissing = "input-missing",
        Unsupported = "unsupported",
        RangeOverlap = "range-overlap",
        RangeReserved = "range-reserved",
        RangeTooSmall = "range-too-small",
        RangeTooLarge = "range-too-large",
        TwoMoves = "two-moves",
        PoolUnclear = "pool-unclear",
        PodsPinned = "pods-pinned",
        StaticPods = "static-pods",
        NoSchedulableNode = "no-schedulable-node",
        WebhookDeadlock = "webhook-deadlock",
        NoSuchNode = "no-such-node",
        NoSuchWorkload = "no-such-workload",
        NoEligibleNode = "no-eligible-node",
        CannotEnforce = "cannot-enforce",
        NameTaken = "name-taken",
        NameFixed = "name-fixed",
        ControlPlane = "control-plane",
        VersionSkew = "version-skew",
        HostInUse = "host-in-use",
        DataAtStake = "data-at-stake",
        NoSuchService = "no-such-service",
        ClusterUnclear = "cluster-unclear",
        SubnetUnusable = "subnet-unusable",
        NoUsableSubnet = "no-usable-subnet",
        AddressesMismatch = "addresses-mismatch",
        ListNeeded = "list-needed",
        ValuesPathNeeded = "values-path-needed",
        AnnotationMalformed = "annotation-malformed",
        JournalNeeded = "journal-needed",
        SecondManifest = "second-manifest",
        MachineManaged = "machine-managed",
        NodeGone = "node-gone",
        NodeAdded = "node-added",
        ServicesAdded = "services-added",
        JournalBehind = "journal-behind",
        RollbackConflict = "rollback-conflict",
        Ipv6NotReady = "ipv6-not-ready",
        MoveUnfinished = "move-unfinished",
        AddressUnusable = "address-unusable",
        QuorumAtStake = "quorum-at-stake",
        EtcdUnreachable = "etcd-unreachable",
        ExternalCa = "external-ca",
        CaExpired = "ca-expired",
        NameInUse = "name-in-use",
        NoEndpoint = "no-endpoint",
        EndpointUnreachable = "endpoint-unreachable",
        ServersDisagree = "servers-disagree",
        SetTwice = "set-twice",
        VersionUnsupported = "version-unsupported",
        NoCalicoApi = "no-calico-api",
    }
    Risk {
        NotChecked = "not-checked",
        UnmanagedPods = "unmanaged-pods",
        RunningJobs = "running-jobs",
        UnknownController = "unknown-controller",
        ContainersRestart = "containers-restart",
        EvictionRefused = "eviction-refused",
        PoolPinned = "pool-pinned",
        PoolSettingsDiffer = "pool-settings-differ",
        OldRangeMentioned = "old-range-mentioned",
        NewRangeExcluded = "new-range-excluded",
        ForwardBlocked = "forward-blocked",
        NodeNotReady = "node-not-ready",
        NodeCordoned = "node-cordoned",
        PublicRange = "public-range",
        UnknownVersion = "unknown-version",
        NetworkOutage = "network-outage",
        PoliciesLackIpv6 = "policies-lack-ipv6",
        PoliciesDropCalls = "policies-drop-calls",
        BgpPeers = "bgp-peers",
        ServiceOutage = "service-outage",
        BudgetsBypassed = "budgets-bypassed",
        PodsStale = "pods-stale",
        AddressPinned = "address-pinned",
        DependentsDeleted = "dependents-deleted",
        SecretCopied = "secret-copied",
        StrayDns = "stray-dns",
        NodeFinalizers = "node-finalizers",
        TaintEvicts = "taint-evicts",
        TaintManaged = "taint-managed",
        LastNodeLost = "last-node-lost",
        ReplicasPending = "replicas-pending",
        RolloutStuck = "rollout-stuck",
        RolloutOutage = "rollout-outage",
        DaemonsRemoved = "daemons-removed",
        OwnerReverts = "owner-reverts",
        SecretValues = "secret-values",
        ValuesNotRendered = "values-not-rendered",
        SharedOverrides = "shared-overrides",
        EmptyDir = "empty-dir",
        PodsStranded = "pods-stranded",
        TiedToName = "tied-to-name",
        LocalVolumes = "local-volumes",
        OwnStaticPods = "own-static-pods",
        EtcdData = "etcd-data",
        KubeletConfigDiffers = "kubelet-config-differs",
        CloudProvider = "cloud-provider",
        HostReset = "host-reset",
        ConnectionsCut = "connections-cut",
        BalancerRecreated = "balancer-recreated",
        GroupsReplaced = "security-groups-replaced",
        UntriedPath = "untried-path",
        OverlapRemains = "overlap-remains",
        DnsOutage = "dns-outage",
        OwnerRecreates = "owner-recreates",
        BalancerClassAdded = "balancer-class-added",
        CsrNeedsApproval = "csr-needs-approval",
        EndpointStale = "endpoint-stale",
        NoPodCidr = "no-pod-cidr",
        NodeTakenOver = "node-taken-over",
        NameUnresolved = "name-unresolved",
        AddressIsIdentity = "address-is-identity",
        NameServerInRange = "name-server-in-range",
        OtherCniFirst = "other-cni-first",
        ExcludedFromBalancers = "excluded-from-balancers",
        PodsMisplaced = "pods-misplaced",
        SchemeIgnored = "scheme-ignored",
        BalancerElsewhere = "balancer-elsewhere",
        FirewallBypassed = "firewall-bypassed",
        HostInPodRange = "host-in-pod-range",
        NetworkUnhealthy = "network-unhealthy",
        TwoMembers = "two-members",
        HostNotReset = "host-not-reset",
        FilesNotCopied = "files-not-copied",
        MasqueradingWidened = "masquerading-exemption-widened",
        ManifestReapplied = "manifest-reapplied",
    }
    Note {
        MinorMention = "minor-mention",
        OtherPool = "other-pool",
        RangeTight = "range-tight",
        RulesNotRestored = "rules-not-restored",
        RefreshResetsManifest = "refresh-resets-manifest",
        PodCidrsUnused = "pod-cidrs-unused",
        FeatureGateAdded = "feature-gate-added",
        ExtraRange = "extra-range",
        TaintReplaced = "taint-replaced",
        SelectorReplaced = "selector-replaced",
        RolloutManual = "rollout-manual",
        UpgradeReverts = "upgrade-reverts",
        UpgradeNeedsPatches = "upgrade-needs-patches",
        AddonFrozen = "addon-frozen",
        TemplateReverts = "template-reverts",
        HostsManaged = "hosts-managed",
        BalancerFails = "balancer-fails",
        FailureReported = "failure-reported",
        ZoneLeftOut = "zone-left-out",
        SubnetTight = "subnet-tight",
        SubnetPublic = "subnet-public",
        NotARisk = "not-a-risk",
        FormerRangeMentioned = "former-range-mentioned",
        WorkloadsDown = "workloads-down",
        EtcdBackup = "etcd-backup",
        NoBackup = "no-backup",
        ManifestOutdated = "manifest-outdated",
        NetworkRepaired = "network-repaired",
        PodsWithoutIpv6 = "pods-without-ipv6",
        AddressChosen = "address-chosen",
        KubeletFlagChanged = "kubelet-flag-changed",
        NothingMatched = "nothing-matched",
        DnsOnOneNode = "dns-on-one-node",
        OwnerUnchecked = "owner-unchecked",
        AnnotationIgnored = "annotation-ignored",
        BalancerUnchecked = "balancer-unchecked",
        NotSpread = "not-spread",
        UpdateKubeconfig = "update-kubeconfig",
        UpdateBalancer = "update-balancer",
        OldAddressMentioned = "old-address-mentioned",
        CaExpiresSoon = "ca-expires-soon",
        PlanAgain = "plan-again",
        MaxUnavailableLowered = "max-unavailable-lowered",
    }
}

impl Code {
    pub(crate) fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    /// The names of the codes that an intent can accept.
    pub(crate) fn risk_names() -> impl Iterator<Item = &'static str> {
        let risks = Self::ALL
            .iter()
            .filter(|(_, severity)| *severity == Severity::Risk);
        risks.map(|(name, _)| *name)
    }
}

impl Finding {
    /// The blocker for an interrupted change that only its own plan and journal can finish.
    pub(crate) fn journal_needed(message: String) -> Self {
        let remedy = "Resume the plan that began this change, using its journal. Only that plan \
            still has the settings of the host and its Node.";
        Self::new(Code::JournalNeeded, message, remedy)
    }

    pub(crate) fn new(code: Code, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (name, severity) = Code::ALL[code as usize];
        Self {
            code: name.into(),
            severity,
            message: message.into(),
            remedy: remedy.into(),
            places: Vec::new(),
            snippet: None,
            commands: Vec::new(),
        }
    }

    pub(crate) fn at(mut self, places: impl IntoIterator<Item = Place>) -> Self {
        self.places.extend(places);
        self
    }

    /// Adds the places that a search has found. Returns `None` if the finding still has no places,
    /// because there is then nothing to report.
    pub(crate) fn if_found_at(self, places: impl IntoIterator<Item = Place>) -> Option<Self> {
        Some(self.at(places)).filter(|finding| !finding.places.is_empty())
    }

    /// Adds the shell commands that collect these missing inputs.
    pub(crate) fn with_commands_for<'a>(
        mut self,
        needs: impl IntoIterator<Item = &'a Need>,
    ) -> Self {
        self.commands.extend(needs.into_iter().map(Need::command));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_each_code_under_its_severity() {
        let manual = std::fs::read_to_string("../docs/findings.md").unwrap();
        for (heading, severity) in [
            ("Blockers", Severity::Blocker),
            ("Risks", Severity::Risk),
            ("Notes", Severity::Note),
        ] {
            let section = manual
                .split("\n## ")
                .find(|section| section.starts_with(heading))
                .unwrap();
            let listed: Vec<&str> = section
                .lines()
                .filter_map(|row| row.strip_prefix("| `")?.split('`').next())
                .collect();
            let codes: Vec<&str> = Code::ALL
                .iter()
                .filter(|(_, code_severity)| *code_severity == severity)
                .map(|(name, _)| *name)
                .collect();
            assert_eq!(listed, codes);
        }
    }
}
