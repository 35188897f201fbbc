//! A run's closing lines: of all that its stages found, what the engineer must know.

use super::StageInfo;
use super::findings::{Finding, errors, remarks, rows_with};
use crate::reading::{Reading, Remark, Voice};
use crate::stages::MODEL;
use crate::table::Table;

/// The end of a run, in an engineer's words.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Closing {
    /// The findings, without those of candidates, and with the verdict on a model last.
    pub lines: Vec<Finding>,
    /// The nodes that failed or were skipped, but for candidates that merely lost by it.
    pub failures: usize,
    /// Whether a model was identified or diagnosed.
    pub has_model: bool,
    /// The stage whose one model was diagnosed on held-out data, and found usable.
    pub usable_model: Option<String>,
    /// How many of the last `lines` are those of leading stages.
    leading: usize,
    /// The errors of candidates. They matter only if a choice among them fails.
    held_back: Vec<Finding>,
}

impl Closing {
    /// Adds one of the stages in `outline`, parents first. `unfinished` of its nodes gave no result.
    pub(crate) fn add(
        &mut self,
        stage: &StageInfo,
        outline: &[StageInfo],
        table: &Table,
        unfinished: usize,
    ) {
        if stage.is_candidate(outline) {
            self.held_back.extend(errors(stage, table));
            return;
        }
        self.failures += unfinished;
        let mut lines = Vec::new();
        if unfinished > 0 {
            lines.append(&mut self.held_back);
        }
        lines.extend(errors(stage, table));
        lines.extend(spoken(stage, outline, table));
        if stage.leads() {
            self.has_model |= unfinished < stage.nodes;
            self.leading += lines.len();
            self.lines.extend(lines);
            if let Some(model) = usable_model(stage, table) {
                self.usable_model = Some(model.into());
            }
        } else {
            let end = self.lines.len() - self.leading;
            self.lines.splice(end..end, lines);
        }
    }
}

impl StageInfo {
    /// The stage that one of its edges reads.
    pub(crate) fn input(&self, edge: &str) -> Option<&str> {
        let found = self.inputs.iter().find(|input| input.0 == edge);
        found.map(|input| input.1.as_str())
    }

    pub(crate) fn leads(&self) -> bool {
        matches!(self.reading().voice, Voice::Leads)
    }

    pub(crate) fn reads(&self, other: &StageInfo) -> bool {
        self.inputs.iter().any(|input| input.1 == other.name)
    }

    /// Whether all that becomes of its cases is a choice among them.
    pub(crate) fn is_candidate(&self, outline: &[StageInfo]) -> bool {
        // Stages stand parents first, so one pass finds all that follows from this one.
        let mut unchosen = vec![self];
        for stage in outline {
            let drops_an_axis = self.axes.iter().any(|axis| !stage.axes.contains(axis));
            let chooses = stage.input("among").is_some() && drops_an_axis;
            if !chooses && unchosen.iter().any(|earlier| stage.reads(earlier)) {
                unchosen.push(stage);
            }
        }
        let is_read = |stage: &&StageInfo| outline.iter().any(|other| other.reads(stage));
        unchosen.iter().all(is_read)
    }
}

/// What a stage's voice lets it say.
fn spoken(stage: &StageInfo, outline: &[StageInfo], table: &Table) -> Vec<Finding> {
    let mut leaders = outline.iter().filter(|other| other.leads());
    let reading = match stage.reading().voice {
        Voice::Echoes if leaders.any(|leader| leader.inputs == stage.inputs) => &Reading::PLAIN,
        Voice::Aside(remark) if leaders.next().is_some() => &Reading {
            remark: Some(remark),
            ..Reading::PLAIN
        },
        _ => stage.reading(),
    };
    let mut lines = remarks(stage, table, reading);
    let is_model = stage
        .declared()
        .is_some_and(|kind| kind.traits.gives == MODEL);
    let tests_it = |other: &StageInfo| other.reads(stage) && other.input("data").is_some();
    if stage.leads() && is_model && !lines.is_empty() && !outline.iter().any(tests_it) {
        let text = "No held-out data has tested it; a `diagnose` stage would.".into();
        lines.push(Finding::new(stage.name.clone(), Remark::plain(text)));
    }
    lines
}

fn usable_model<'a>(stage: &'a StageInfo, table: &Table) -> Option<&'a str> {
    let usable = rows_with("ok", stage, table).filter(|row| row.is("usable"));
    let is_sole = stage.nodes == 1 && stage.on_training_data.is_none();
    stage
        .input("model")
        .filter(|_| is_sole && usable.count() == table.rows.len())
}
