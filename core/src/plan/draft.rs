//! A plan while a recipe writes it.

use super::{
    Action, Code, Content, Course, FieldEdits, Finding, Phase, Plan, RollbackStep, Severity, Step,
    Summary,
};
use crate::error::Result;
use crate::format::Format;
use crate::intent::Intent;
use crate::snapshot::{Snapshot, node_file};
use crate::text;

pub(crate) struct Draft {
    /// The cluster after the steps so far, so that each step's guard is what it will meet.
    /// Pods are not moved in it, nor hosts reset: that would read every pod, and no guard depends on it.
    state: Snapshot,
    content: Content,
    /// The last edit of a YAML file, with the text before and after. The next node's is mostly the same.
    last_edit: Option<(FieldEdits, Vec<u8>, String)>,
}

impl Draft {
    pub(crate) fn new(snapshot: &Snapshot, intent: Intent) -> Self {
        let content = Content {
            format: Format,
            intent,
            cluster: snapshot.cluster_id(),
            predicted: snapshot.is_predicted(),
            summary: Summary::default(),
            course: None,
            findings: Vec::new(),
            phases: Vec::new(),
            rollback: Vec::new(),
        };
        Self {
            state: snapshot.clone(),
            content,
            last_edit: None,
        }
    }

    pub(crate) fn state(&self) -> &Snapshot {
        &self.state
    }

    pub(crate) fn summary(&mut self) -> &mut Summary {
        &mut self.content.summary
    }

    pub(crate) fn settle(&mut self, course: Course) {
        self.content.course = Some(course);
    }

    pub(crate) fn raise(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.content.findings.extend(findings);
    }

    pub(crate) fn is_blocked(&self) -> bool {
        self.content
            .findings
            .iter()
            .any(|finding| finding.severity == Severity::Blocker)
    }

    /// Starts a phase. One that gets no steps is dropped.
    pub(crate) fn phase(&mut self, title: &str, no_way_back: Option<&str>) {
        self.content.phases.push(Phase {
            title: title.into(),
            no_way_back: no_way_back.map(Into::into),
            steps: Vec::new(),
        });
    }

    /// Adds a step to the current phase, and gives its id.
    pub(crate) fn push(&mut self, step: Step) -> Result<String> {
        match &step.action {
            Action::RecreatePods { .. }
            | Action::Rewire { .. }
            | Action::Drain { .. }
            | Action::Vacate { .. }
            | Action::Host { .. } => {}
            Action::EditFields { node, path, edits } if step.effects.is_empty() => {
                let path = node_file(node, path);
                let before = self.state.file(&path).unwrap_or_default();
                if self
                    .last_edit
                    .as_ref()
                    .is_none_or(|last| (&last.0, &*last.1) != (edits, before))
                {
                    let after = step.action.edited_file(&self.state)?;
                    self.last_edit = after.map(|after| (edits.clone(), before.to_vec(), after));
                }
                self.state.mark_predicted(None);
                self.last_edit
                    .iter()
                    .for_each(|(.., after)| self.state.set_file(path.clone(), after.clone()));
            }
            _ => step.enact(&mut self.state)?,
        }
        Ok(self.append(step))
    }

    pub(crate) fn push_all(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        steps
            .into_iter()
            .try_for_each(|step| self.push(step).map(drop))
    }

    fn append(&mut self, step: Step) -> String {
        let id = step.id.clone();
        self.content
            .phases
            .last_mut()
            .expect("a recipe starts a phase before its first step")
            .steps
            .push(step);
        id
    }

    /// Like [`edit`](Self::edit), for one of two edits that cancel each other. Neither shows in the state.
    pub(crate) fn edit_in_passing(&mut self, step: Step) -> RollbackStep {
        let undo = step.undo().expect("a recipe passes only edits");
        self.append(step);
        undo
    }

    /// Adds an edit, and gives the rollback entry that takes it back.
    pub(crate) fn edit(&mut self, step: Step) -> Result<RollbackStep> {
        let undo = step.undo().expect("a recipe passes only edits");
        self.push(step)?;
        Ok(undo)
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.content.phases.iter().flat_map(|phase| &phase.steps)
    }

    /// Each action, with whether it is the rollback's.
    pub(crate) fn actions_mut(&mut self) -> impl Iterator<Item = (&mut Action, bool)> {
        let steps = self
            .content
            .phases
            .iter_mut()
            .flat_map(|phase| &mut phase.steps);
        let undone = self
            .content
            .rollback
            .iter_mut()
            .map(|undo| (&mut undo.step.action, true));
        steps.map(|step| (&mut step.action, false)).chain(undone)
    }

    pub(crate) fn accepts(&self, code: Code) -> bool {
        self.content
            .intent
            .accepted()
            .iter()
            .any(|own| own == Code::ALL[code as usize].0)
    }

    /// Appends to the rollback. An entry that answers no step is dropped.
    pub(crate) fn add_rollback(&mut self, entries: impl IntoIterator<Item = RollbackStep>) {
        self.content
            .rollback
            .extend(entries.into_iter().filter(|undo| !undo.triggers.is_empty()));
    }

    /// A draft for a part of this plan, which starts where the steps so far end.
    pub(crate) fn part(&self) -> Self {
        Self::new(&self.state, self.content.intent.clone())
    }

    /// Takes a part in. Its steps' ids get a prefix, and its rollback comes before that of the earlier parts.
    pub(crate) fn absorb(&mut self, mut part: Self, prefix: &str) {
        let Content {
            summary,
            findings,
            phases,
            rollback,
            ..
        } = &mut part.content;
        rollback
            .iter_mut()
            .flat_map(|undo| &mut undo.triggers)
            .for_each(|id| id.insert_str(0, prefix));
        let steps = phases.iter_mut().flat_map(|phase| &mut phase.steps);
        for step in steps.chain(rollback.iter_mut().map(|undo| &mut undo.step)) {
            step.id.insert_str(0, prefix);
            step.action
                .target_mut()
                .and_then(|target| target.created_by.as_mut())
                .into_iter()
                .for_each(|id| id.insert_str(0, prefix));
        }
        findings.retain(|finding| !self.content.findings.contains(finding));
        self.content.findings.append(findings);
        self.content.phases.append(phases);
        self.content.rollback.splice(..0, rollback.drain(..));
        self.content.summary.absorb(std::mem::take(summary));
        self.state = part.state;
    }

    pub(crate) fn finish(mut self) -> Plan {
        let risks = || {
            Code::ALL
                .iter()
                .filter(|(_, severity)| *severity == Severity::Risk)
                .map(|(name, _)| *name)
        };
        for code in self
            .content
            .intent
            .accepted()
            .iter()
            .filter(|code| !risks().any(|risk| risk == *code))
        {
            let remedy = text::near_miss(code, risks()).map_or(
                "Remove it: only a risk can be accepted.".to_owned(),
                |risk| format!("Did you mean {risk}?"),
            );
            let message =
                format!("The intent accepts \"{code}\", which is not the code of a risk.");
            self.content
                .findings
                .push(Finding::new(Code::NotARisk, message, remedy));
        }
        let blocked = self.is_blocked();
        self.content
            .findings
            .sort_by_key(|finding| finding.severity);
        self.content
            .phases
            .retain(|phase| !blocked && !phase.steps.is_empty());
        self.content.rollback.retain(|_| !blocked);
        Plan(self.content)
    }
}
