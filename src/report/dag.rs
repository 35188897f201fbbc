//! The stages as an SVG graph, a row for each level.

use maud::{Html, html};

use super::chart::shortened;
use crate::results::StageInfo;

const BOX_WIDTH: usize = 150;
const BOX_HEIGHT: usize = 40;
const CELL_WIDTH: usize = 166;
const CELL_HEIGHT: usize = 66;
/// How far an edge that skips levels bends round the boxes between.
const BEND: usize = 120;

/// The middle of a box's top edge.
#[derive(Clone, Copy)]
struct Place {
    x: usize,
    y: usize,
}

fn count_at(level: usize, stages: &[StageInfo]) -> usize {
    stages.iter().filter(|stage| stage.level == level).count()
}

fn edge(from: Place, to: Place) -> String {
    let passes_boxes = to.y > from.y + CELL_HEIGHT && from.x.abs_diff(to.x) < CELL_WIDTH;
    let bend = if passes_boxes { BEND } else { 0 };
    let start = from.y + BOX_HEIGHT;
    let leaving = format!("{} {}", from.x + bend, start + 18);
    let arriving = format!("{} {}", to.x + bend, to.y.saturating_sub(18));
    format!(
        "M{} {start} C{leaving} {arriving} {} {}",
        from.x, to.x, to.y
    )
}

fn labelled_box(stage: &StageInfo, Place { x, y }: Place, is_troubled: bool) -> Html {
    let fill = if is_troubled { "#fbe3d3" } else { "#eef4f9" };
    html! {
        rect x=(x - BOX_WIDTH / 2) y=(y) width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="5"
            fill=(fill) stroke="#666" {}
        text x=(x) y=(y + 17) font-size="13" { (shortened(&stage.name, 19)) }
        text x=(x) y=(y + 32) font-size="11" fill="#555" {
            (stage.kind)
            @if stage.nodes > 1 { " × " (stage.nodes) }
            @if is_troubled { " ✗" }
        }
    }
}

/// `troubled` says which stages have nodes that failed or were skipped.
pub(super) fn svg(stages: &[StageInfo], troubled: &[bool]) -> String {
    let levels = stages.iter().map(|stage| stage.level + 1).max();
    let widest = stages
        .iter()
        .map(|stage| count_at(stage.level, stages))
        .max();
    let width = CELL_WIDTH * widest.unwrap_or(1) + 160;
    let height = CELL_HEIGHT * levels.unwrap_or(1);
    let mut places = Vec::new();
    for (i, stage) in stages.iter().enumerate() {
        let indent = (width - CELL_WIDTH * count_at(stage.level, stages)) / 2;
        let column = count_at(stage.level, &stages[..i]);
        places.push(Place {
            x: indent + CELL_WIDTH * column + CELL_WIDTH / 2,
            y: CELL_HEIGHT * stage.level + 12,
        });
    }
    let mut edges = Vec::new();
    for (stage, &to) in stages.iter().zip(&places) {
        let sources = stages
            .iter()
            .zip(&places)
            .filter(|(source, _)| stage.reads(source));
        edges.extend(sources.map(|(_, &from)| edge(from, to)));
    }
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height)
            viewBox={"0 0 " (width) " " (height)} font-family="sans-serif" text-anchor="middle"
        {
            @for edge in edges { path d=(edge) fill="none" stroke="#999" {} }
            @for (i, stage) in stages.iter().enumerate() {
                (labelled_box(stage, places[i], troubled[i]))
            }
        }
    };
    picture.into_string()
}
