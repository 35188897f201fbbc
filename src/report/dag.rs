//! The stages as an SVG graph, a row for each level.

use maud::html;

use super::chart::shortened;
use crate::results::StageInfo;

const BOX: (usize, usize) = (150, 40);
const CELL: (usize, usize) = (166, 66);

/// `troubled` says which stages have nodes that failed or were skipped.
pub(super) fn svg(stages: &[StageInfo], troubled: &[bool]) -> String {
    let count = |stages: &[StageInfo], level: usize| {
        stages.iter().filter(|stage| stage.level == level).count()
    };
    let levels = stages
        .iter()
        .map(|stage| stage.level + 1)
        .max()
        .unwrap_or(1);
    let (width, height) = (
        CELL.0
            * (0..levels)
                .map(|level| count(stages, level))
                .max()
                .unwrap_or(1)
            + 160,
        CELL.1 * levels,
    );
    let place = |(i, stage): (usize, &StageInfo)| {
        (
            (width - CELL.0 * count(stages, stage.level)) / 2
                + CELL.0 * count(&stages[..i], stage.level)
                + CELL.0 / 2,
            CELL.1 * stage.level + 12,
        )
    };
    let places: Vec<(usize, usize)> = stages.iter().enumerate().map(place).collect();
    let edge = |to: usize, source: &str| {
        let from = stages.iter().position(|stage| stage.name == source)?;
        let ((x, y), (end_x, end_y)) = (places[from], places[to]);
        // An edge that skips levels bends round the boxes between.
        let bend = if end_y > y + CELL.1 && x.abs_diff(end_x) < CELL.0 {
            120
        } else {
            0
        };
        Some(format!(
            "M{x} {} C{} {} {} {} {end_x} {end_y}",
            y + BOX.1,
            x + bend,
            y + BOX.1 + 18,
            end_x + bend,
            end_y - 18
        ))
    };
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={"0 0 " (width) " " (height)} font-family="sans-serif" text-anchor="middle" {
            @for (i, stage) in stages.iter().enumerate() {
                @for (_, source) in &stage.inputs { path d=[edge(i, source)] fill="none" stroke="#999" {} }
            }
            @for ((stage, (x, y)), troubled) in stages.iter().zip(&places).zip(troubled) {
                rect x=(x - BOX.0 / 2) y=(y) width=(BOX.0) height=(BOX.1) rx="5" fill=(if *troubled { "#fbe3d3" } else { "#eef4f9" }) stroke="#666" {}
                text x=(x) y=(y + 17) font-size="13" { (shortened(&stage.name, 19)) }
                text x=(x) y=(y + 32) font-size="11" fill="#555" { (stage.kind) @if stage.nodes > 1 { " × " (stage.nodes) } @if *troubled { " ✗" } }
            }
        }
    };
    picture.into_string()
}
