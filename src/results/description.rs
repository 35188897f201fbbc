//! `run.json`: what was run, on what, and where.

use std::io::{BufWriter, Write};
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::engine::{Axis, CODE_DIGEST, Graph, Machine};
use crate::manifest::{Kind, Manifest};
use crate::reading::Reading;
use crate::stages::OnTrainingData;
use crate::table::Cell;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Description {
    pub format: u32,
    pub version: String,
    pub code: String,
    pub manifest: String,
    /// Relative to the results folder.
    pub manifest_folder: PathBuf,
    pub git: Option<Git>,
    pub host: String,
    pub cpu: String,
    /// The stages asked for; empty for all.
    pub targets: Vec<String>,
    /// The digest of every case, taken before any ran.
    pub schedule: String,
    pub stages: Vec<StageInfo>,
    pub inputs: Vec<InputInfo>,
    /// Of the resolved manifest and every node's outcome. A run that would write the same leaves the folder alone.
    pub outcomes: String,
    /// How many nodes failed or were skipped.
    pub failures: usize,
    /// When the run that wrote the folder started, in seconds since 1970. 0.1.0 did not say.
    pub started: Option<u64>,
    pub ended: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Git {
    pub commit: String,
    /// Whether the manifest differs from that commit's.
    pub dirty: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StageInfo {
    pub name: String,
    pub kind: String,
    pub axes: Vec<String>,
    /// The columns that tell a node's rows apart.
    pub keys: Vec<String>,
    pub nodes: usize,
    pub level: usize,
    /// Each edge's name and the stage it reads.
    pub inputs: Vec<(String, String)>,
    /// Its scores that are on data which trained or chose the model, if any are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_training_data: Option<OnTrainingData>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct InputInfo {
    pub patterns: Vec<String>,
    pub files: Vec<FileInfo>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct FileInfo {
    pub name: String,
    pub hash: String,
}

impl FileInfo {
    pub fn of(file: &crate::io::InputFile) -> FileInfo {
        FileInfo {
            name: file.name.clone(),
            hash: file.hash.to_string(),
        }
    }

    pub fn base_name(&self) -> String {
        Path::new(&self.name)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }

    /// Its place in an archive of results.
    pub fn packed_path(&self) -> String {
        format!(
            "inputs/{}/{}",
            self.hash
                .chars()
                .filter(char::is_ascii_hexdigit)
                .take(16)
                .collect::<String>(),
            self.base_name()
        )
    }
}

impl StageInfo {
    /// `None` for a kind that a later release added.
    pub fn declared(&self) -> Option<&'static Kind> {
        crate::stages::kind_named(&self.kind)
    }

    /// What follows a score of one case, as `case_of` names it, or else of the whole stage.
    pub fn training_label(&self, case: Option<&str>) -> String {
        let Some(found) = &self.on_training_data else {
            return String::new();
        };
        let is_listed = case.is_some_and(|case| found.cases.iter().any(|own| own == case));
        if is_listed || found.nodes == self.nodes {
            " (on training data)".into()
        } else if case.is_some() && found.cases.len() == found.nodes {
            String::new()
        } else {
            format!(
                " (on training data in {} of {} cases)",
                found.nodes, self.nodes
            )
        }
    }

    pub fn reading(&self) -> &'static Reading {
        self.declared()
            .map_or(&Reading::PLAIN, |kind| &kind.reading)
    }

    pub fn all(graph: &Graph, needed: &[bool]) -> Vec<StageInfo> {
        let info = |stage: &crate::engine::Stage| StageInfo {
            name: stage.name.clone(),
            kind: stage.traits.name.into(),
            axes: stage
                .cases
                .axes
                .iter()
                .map(|&axis| graph.axes[axis].name.clone())
                .collect(),
            keys: stage
                .columns
                .iter()
                .filter(|column| column.is_key)
                .map(|column| column.name.clone())
                .collect(),
            nodes: stage.cases.len(),
            level: stage.level,
            on_training_data: None,
            inputs: stage
                .edges
                .iter()
                .map(|edge| (edge.name.into(), graph.stages[edge.stage].name.clone()))
                .collect(),
        };
        graph
            .stages
            .iter()
            .zip(needed)
            .filter(|(_, needed)| **needed)
            .map(|(stage, _)| info(stage))
            .collect()
    }
}

impl Description {
    pub fn new(
        manifest: &Manifest,
        graph: &Graph,
        needed: &[bool],
        targets: &[String],
        out: &Path,
    ) -> Description {
        let variants = graph
            .stages
            .iter()
            .flat_map(|stage| &stage.variants.members);
        let inputs: std::collections::BTreeMap<_, _> = variants
            .flat_map(|variant| &variant.files.0)
            .map(|(pattern, files)| (&pattern.0, files))
            .collect();
        let input = |(patterns, files): (&Vec<String>, &Vec<_>)| InputInfo {
            patterns: patterns.clone(),
            files: files.iter().map(FileInfo::of).collect(),
        };
        let Machine { host, cpu, .. } = Machine::here();
        Description {
            format: super::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            code: CODE_DIGEST.into(),
            manifest: manifest
                .path()
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            manifest_folder: relative(&manifest.folder().canonicalize().unwrap_or_default(), out),
            git: git_state(manifest),
            targets: targets.to_vec(),
            schedule: Self::schedule(graph, needed),
            stages: StageInfo::all(graph, needed),
            inputs: inputs.into_iter().map(input).collect(),
            outcomes: String::new(),
            failures: 0,
            started: Some(crate::engine::seconds_now()),
            ended: None,
            host,
            cpu,
        }
    }

    /// Relative to the results folder.
    pub fn manifest_path(&self) -> PathBuf {
        self.manifest_folder.join(&self.manifest)
    }

    pub fn has(&self, stage: &str) -> bool {
        self.stages.iter().any(|own| own.name == stage)
    }

    /// Has it describe all the `included` stages, which are more than were asked for.
    pub fn widen(&mut self, graph: &Graph, included: &[bool]) {
        self.stages = StageInfo::all(graph, included);
        self.schedule = Self::schedule(graph, included);
        self.targets.clear();
        if included.contains(&false) {
            self.targets
                .extend(self.stages.iter().map(|stage| stage.name.clone()));
        }
    }

    /// All but when it was run.
    pub fn timeless(&self) -> Description {
        Description {
            started: None,
            ended: None,
            ..self.clone()
        }
    }

    pub fn schedule(graph: &Graph, needed: &[bool]) -> String {
        let mut hasher = blake3::Hasher::new();
        for (stage, _) in graph
            .stages
            .iter()
            .zip(needed)
            .filter(|(_, needed)| **needed)
        {
            let axis = |&axis: &usize| {
                let Axis { name, labels, .. } = &graph.axes[axis];
                (name, Labels(labels))
            };
            let axes: Vec<_> = stage.cases.axes.iter().map(axis).collect();
            let mut text = BufWriter::new(&mut hasher);
            // A hasher takes whatever is written.
            _ = serde_json::to_writer(&mut text, &(&stage.name, axes, stage.cases.len()));
            for code in &stage.cases.codes {
                _ = text.write_all(&code.to_le_bytes());
            }
        }
        hasher.finalize().to_string()
    }
}

/// An axis's labels as a list of texts, written one by one, since there may be millions.
struct Labels<'a>(&'a [Cell]);

impl Serialize for Labels<'_> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.0.iter().map(Cell::to_string))
    }
}

/// `path` as seen from `folder`; both are canonical.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    let common = path
        .components()
        .zip(folder.components())
        .take_while(|(a, b)| a == b)
        .count();
    let up = folder
        .components()
        .skip(common)
        .map(|_| Component::ParentDir);
    up.chain(path.components().skip(common)).collect()
}

fn git_state(manifest: &Manifest) -> Option<Git> {
    let folder = manifest.folder().canonicalize().ok()?;
    folder
        .ancestors()
        .find(|ancestor| ancestor.join(".git").exists())?;
    let arguments = [
        "--no-optional-locks",
        "--literal-pathspecs",
        "-c",
        "core.fsmonitor=false",
        "status",
        "--porcelain=v2",
        "--branch",
        "--ignored",
        "--",
    ];
    let output = Command::new("git")
        .current_dir(folder)
        .args(arguments)
        .arg(manifest.path().file_name()?)
        .output()
        .ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let commit = text
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))?
        .to_owned();
    Some(Git {
        commit,
        dirty: text.lines().any(|line| !line.starts_with('#')),
    })
}
