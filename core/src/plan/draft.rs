//! A plan while a job is writing it.
//!
//! The draft simulates steps as they are added, so that the job can plan the next step against the
//! cluster as it will then be.

use super::{CA_ID_PREFIX, Content, SubnetDecision};
use crate::action::{Action, Target};
use crate::error::Result;
use crate::finding::{Code, Finding, Severity};
use crate::format::Format;
use crate::intent::{Intent, accept};
use crate::plan::{Batch, Change, Phase, Plan, RollbackStep, Step, Summary};
use crate::snapshot::{ObjectRef, Snapshot, node_file};
use crate::text;

pub(crate) struct Draft {
    /// The cluster after the steps so far. A job reads this, so that each step's guard expects
    /// what the step will really meet.
    state: Snapshot,
    content: Content,
    /// The edited objects for which the plan also edits the owner's source, such as a Helm chart's
    /// values. The owner will not revert such an edit, so it needs no finding.
    changed_at_owner: Vec<ObjectRef>,
    gap: Option<Gap>,
}

/// A place between two phases of a part, where the phases of other parts are to go.
struct Gap {
    phases_before: usize,
    state: Snapshot,
}

impl Draft {
    pub(crate) fn new(snapshot: &Snapshot, intent: Intent) -> Self {
        let content = Content {
            format: Format,
            intent,
            cluster: snapshot.cluster_id(),
            predicted: snapshot.is_predicted(),
            is_rollback_preview: false,
            summary: Summary::default(),
            subnet_decision: None,
            findings: Vec::new(),
            phases: Vec::new(),
            rollback: Vec::new(),
        };
        Self {
            state: snapshot.clone(),
            content,
            changed_at_owner: Vec::new(),
            gap: None,
        }
    }

    /// Starts the preview of a rollback. It is rendered like a plan, but cannot be applied.
    pub(crate) fn rollback_preview(snapshot: &Snapshot, intent: Intent) -> Self {
        let mut draft = Self::new(snapshot, intent);
        draft.content.is_rollback_preview = true;
        draft
    }

    /// The cluster as the steps so far leave it.
    pub(crate) fn state(&self) -> &Snapshot {
        &self.state
    }

    pub(crate) fn summary(&mut self) -> &mut Summary {
        &mut self.content.summary
    }

    /// Makes the plan one that is applied without the API, to the hosts that have this CA.
    pub(crate) fn identify_cluster_by_ca(&mut self, ca_hash: &str) {
        self.content.cluster = Some(format!("{CA_ID_PREFIX}{ca_hash}"));
    }

    pub(crate) fn set_subnet_decision(&mut self, decision: SubnetDecision) {
        self.content.subnet_decision = Some(decision);
    }

    /// Records that the plan makes this object's edit in its owner's source too.
    pub(crate) fn note_owner_has_change(&mut self, object: &ObjectRef) {
        self.changed_at_owner.push(object.clone());
    }

    pub(crate) fn owner_has_change(&self, object: &ObjectRef) -> bool {
        self.changed_at_owner.contains(object)
    }

    pub(crate) fn add_findings(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.content.findings.extend(findings);
    }

    /// Like [`add_findings`](Self::add_findings), without repeating one.
    pub(crate) fn add_new_findings(&mut self, mut findings: Vec<Finding>) {
        findings.retain(|finding| !self.content.findings.contains(finding));
        self.add_findings(findings);
    }

    pub(crate) fn is_blocked(&self) -> bool {
        self.content
            .findings
            .iter()
            .any(|finding| finding.severity == Severity::Blocker)
    }

    /// Whether the intent accepts a risk.
    pub(crate) fn accepts(&self, code: Code) -> bool {
        self.content
            .intent
            .accepted()
            .iter()
            .any(|accepted| accepted == code.name())
    }

    /// Starts a phase that can be rolled back. A phase that gets no steps is dropped.
    pub(crate) fn start_phase(&mut self, title: &str) {
        self.start_phase_with(title, None);
    }

    /// Starts a phase after whose first change a rollback is refused. `why` gives the reason.
    pub(crate) fn start_irreversible_phase(&mut self, title: &str, why: &str) {
        self.start_phase_with(title, Some(why));
    }

    /// Starts a phase that is irreversible only if there is a reason in `no_way_back`.
    pub(crate) fn start_phase_with(&mut self, title: &str, no_way_back: Option<&str>) {
        self.content.phases.push(Phase {
            title: title.into(),
            no_way_back: no_way_back.map(Into::into),
            steps: Vec::new(),
        });
    }

    pub(crate) fn rename_phase(&mut self, title: &str) {
        self.current_phase().title = title.into();
    }

    /// Inserts a phase of one step, such as a backup, before all others. The other steps were
    /// planned without this one, so they must not depend on it.
    pub(crate) fn add_first_phase(&mut self, title: &str, step: Step) -> Result<()> {
        step.simulate_unguarded(&mut self.state)?;
        let phase = Phase {
            title: title.into(),
            no_way_back: None,
            steps: vec![step],
        };
        self.content.phases.insert(0, phase);
        Ok(())
    }

    /// Adds a step to the current phase, and returns its id.
    pub(crate) fn add_step(&mut self, step: Step) -> Result<String> {
        if step.action.behavior().is_simulated_while_planning {
            step.simulate_unguarded(&mut self.state)?;
        }
        Ok(self.add_step_without_simulating(step))
    }

    pub(crate) fn add_steps(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        for step in steps {
            self.add_step(step)?;
        }
        Ok(())
    }

    /// Adds a step without updating the state. That saves time if a later step reverts this one.
    pub(crate) fn add_step_without_simulating(&mut self, step: Step) -> String {
        let id = step.id.clone();
        self.current_phase().steps.push(step);
        id
    }

    /// Adds a step whose action can be undone, and returns the rollback step that reverts it.
    /// The caller must still pass that to [`add_rollback`](Self::add_rollback).
    pub(crate) fn add_edit(&mut self, step: Step) -> Result<RollbackStep> {
        let undo = step.undo().expect("a job passes only edits");
        self.add_step(step)?;
        Ok(undo)
    }

    /// Like [`add_edit`](Self::add_edit), where there may be nothing to edit.
    pub(crate) fn add_edit_if_any(
        &mut self,
        name: &str,
        reason: &str,
        action: Option<impl Into<Action>>,
    ) -> Result<Option<RollbackStep>> {
        match action {
            Some(action) => self.add_edit(Step::new(name, reason, action)).map(Some),
            None => Ok(None),
        }
    }

    /// Like [`add_edit`](Self::add_edit), for a file whose new content the caller already knows.
    /// That saves parsing the same file again for each of thousands of nodes.
    pub(crate) fn add_file_edit_with_content(
        &mut self,
        step: Step,
        content: String,
    ) -> RollbackStep {
        let undo = step.undo().expect("a job passes only edits");
        if let (Some(node), Some(path)) = (step.action.node(), step.action.path()) {
            self.state.mark_predicted();
            self.state.set_file(node_file(node, path), content);
        }
        self.add_step_without_simulating(step);
        undo
    }

    /// Adds a change's steps and its lines of the summary. It returns the change's rollback steps,
    /// since only the job knows where in the rollback they belong.
    pub(crate) fn add_change(&mut self, change: Change) -> Result<Vec<RollbackStep>> {
        self.add_steps(change.steps)?;
        self.content.summary.merge(change.summary);
        Ok(change.undo)
    }

    /// Has `add_steps` write one node's steps and return their rollback, and puts all of those in a
    /// batch. It must not start a phase. Without one, the steps run alone as usual.
    pub(crate) fn in_batch(
        &mut self,
        batch: Option<Batch>,
        add_steps: impl FnOnce(&mut Self) -> Result<Vec<RollbackStep>>,
    ) -> Result<Vec<RollbackStep>> {
        let earlier_count = self.current_phase().steps.len();
        let mut rollback = add_steps(self)?;
        let added = &mut self.current_phase().steps[earlier_count..];
        let undoing = rollback.iter_mut().map(|undo| &mut undo.step);
        for step in added.iter_mut().chain(undoing) {
            step.batch.clone_from(&batch);
        }
        Ok(rollback)
    }

    fn current_phase(&mut self) -> &mut Phase {
        let last = self.content.phases.last_mut();
        last.expect("a job starts a phase before its first step")
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.content.phases.iter().flat_map(|phase| &phase.steps)
    }

    pub(crate) fn has_steps(&self) -> bool {
        self.steps().next().is_some()
    }

    /// The actions of the phases, and then those of the rollback.
    pub(crate) fn all_actions_mut(&mut self) -> impl Iterator<Item = &mut Action> {
        self.content.all_steps_mut().map(|step| &mut step.action)
    }

    /// Appends to the rollback. A rollback step with no triggers could never run, and is dropped.
    pub(crate) fn add_rollback(&mut self, steps: impl IntoIterator<Item = RollbackStep>) {
        let triggered = steps.into_iter().filter(|undo| !undo.triggers.is_empty());
        self.content.rollback.extend(triggered);
    }

    /// An empty draft that starts from this one's state. A job uses it to plan one part separately,
    /// such as the move of one range, and then calls [`append_part`](Self::append_part).
    pub(crate) fn part(&self) -> Self {
        Self::new(&self.state, self.content.intent.clone())
    }

    /// Appends a finished part. The ids of its steps get a prefix, and its rollback comes before
    /// that of the earlier parts.
    pub(crate) fn append_part(&mut self, part: Self, id_prefix: &str) {
        let Self {
            state,
            mut content,
            changed_at_owner,
            gap: _,
        } = part;
        self.changed_at_owner.extend(changed_at_owner);
        content.prefix_step_ids(id_prefix);
        self.add_new_findings(content.findings);
        self.content.phases.extend(content.phases);
        self.content.rollback.splice(..0, content.rollback);
        self.content.summary.merge(content.summary);
        self.state = state;
    }

    /// Leaves room for other parts after the phases so far. The steps that follow must not depend on
    /// what those parts change.
    pub(crate) fn leave_gap(&mut self) {
        self.gap = Some(Gap {
            phases_before: self.content.phases.len(),
            state: self.state.clone(),
        });
    }

    pub(crate) fn has_gap(&self) -> bool {
        self.gap.is_some()
    }

    /// Like [`append_part`](Self::append_part), but returns the phases that follow the part's gap. The
    /// caller must pass those to [`append_phases`](Self::append_phases).
    pub(crate) fn append_part_up_to_gap(&mut self, mut part: Self, id_prefix: &str) -> Vec<Phase> {
        let gap = part.gap.take();
        let earlier_phases = self.content.phases.len();
        self.append_part(part, id_prefix);
        let Some(gap) = gap else {
            return Vec::new();
        };
        self.state = gap.state;
        self.content
            .phases
            .split_off(earlier_phases + gap.phases_before)
    }

    pub(crate) fn append_phases(&mut self, phases: Vec<Phase>) -> Result<()> {
        for phase in phases {
            self.start_phase_with(&phase.title, phase.no_way_back.as_deref());
            self.add_steps(phase.steps)?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Plan {
        self.note_unknown_accepted_codes();
        self.content
            .findings
            .sort_by_key(|finding| finding.severity);
        self.content.phases.retain(|phase| !phase.steps.is_empty());
        if self.is_blocked() {
            self.content.phases.clear();
            self.content.rollback.clear();
        }
        let plan = Plan(self.content);
        // The journal knows a step by its id, so a run would skip a second step with the same id.
        debug_assert_eq!(plan.repeated_step_id(), None);
        plan
    }

    fn note_unknown_accepted_codes(&mut self) {
        for entry in self.content.intent.accepted() {
            let code = accept::code_of(entry);
            if Code::risk_names().any(|risk| risk == code) {
                continue;
            }
            let remedy = match text::closest_word(code, Code::risk_names()) {
                Some(risk) => format!("Did you mean {risk}?"),
                None => "Remove it: only a risk can be accepted.".to_owned(),
            };
            let message =
                format!("The intent accepts \"{code}\", which is not the code of a risk.");
            self.content
                .findings
                .push(Finding::new(Code::NotARisk, message, remedy));
        }
    }
}

impl Content {
    fn all_steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        let forward = self.phases.iter_mut().flat_map(|phase| &mut phase.steps);
        forward.chain(self.rollback.iter_mut().map(|undo| &mut undo.step))
    }

    /// Adds a prefix to each step's id, and to each reference to a step.
    fn prefix_step_ids(&mut self, prefix: &str) {
        for step in self.all_steps_mut() {
            step.id.insert_str(0, prefix);
            if let Some(batch) = &mut step.batch {
                batch.name.insert_str(0, prefix);
            }
            if let Some(Target {
                created_by: Some(creator),
                ..
            }) = step.action.target_mut()
            {
                creator.insert_str(0, prefix);
            }
        }
        for trigger in self.rollback.iter_mut().flat_map(|undo| &mut undo.triggers) {
            trigger.insert_str(0, prefix);
        }
    }
}
