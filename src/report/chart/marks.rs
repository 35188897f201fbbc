//! Colours, line styles, markers and paths.

use std::fmt::Write;

use maud::{Html, html};

use super::{Chart, Mark};

/// Okabe and Ito's colours, which colour-blind readers tell apart. Marker shapes differ as well.
const COLOURS: [&str; 7] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000",
];
/// Outlines around the origin with a radius of about 1: a square, a triangle and a diamond.
const SHAPES: [&str; 3] = [
    "M-1-1H1V1H-1Z",
    "M0-1.4L1.3 1H-1.3Z",
    "M0-1.4L1.4 0L0 1.4L-1.4 0Z",
];
pub(super) const SHADE: f64 = 0.22;

/// How one series is drawn.
#[derive(Clone, Copy)]
pub(super) struct Pen {
    pub mark: Mark,
    pub colour: &'static str,
    pub width: f64,
    /// Its position among the coloured series.
    position: usize,
}

impl Pen {
    /// A pen for each series of a chart. Grey ones use up no colour.
    pub fn for_each(chart: &Chart) -> Vec<Pen> {
        let width = if chart.shape.is_zoomable() { 1.0 } else { 2.0 };
        let mut coloured = 0;
        let mut pens = Vec::new();
        for series in &chart.series {
            let position = coloured;
            let (colour, width) = match series.mark {
                Mark::Guide => ("#6e6e6e", 1.0),
                Mark::Band => ("#c8c8c8", 6.0),
                Mark::Measured => ("#a0a0a0", 1.5),
                _ => {
                    coloured += 1;
                    (COLOURS[position % COLOURS.len()], width)
                }
            };
            pens.push(Pen {
                mark: series.mark,
                colour,
                width,
                position,
            });
        }
        pens
    }

    pub fn has_dots(self) -> bool {
        matches!(self.mark, Mark::Dots | Mark::Both)
    }

    /// A line along `path`, whose coordinates have so many `units` to a pixel.
    pub fn line(self, path: &str, units: f64) -> Html {
        let dashes = (self.mark == Mark::Guide).then(|| format!("{} {}", 5.0 * units, 4.0 * units));
        let is_signal = matches!(self.mark, Mark::Line | Mark::Shaded | Mark::Measured);
        html! {
            path.signal[is_signal] d=(path) fill="none" stroke=(self.colour)
                stroke-width=(self.width * units) stroke-dasharray=[dashes]
                stroke-linejoin="round" stroke-linecap=[is_signal.then_some("round")] {}
        }
    }

    /// A marker at a place given in any SVG length.
    pub fn marker(self, x: &str, y: f64, radius: f64) -> Html {
        html! {
            @match self.position % 4 {
                0 => circle cx=(x) cy=(y) r=(radius) {},
                shape => svg x=(x) y=(y) overflow="visible" {
                    path d=(SHAPES[shape - 1]) transform={"scale(" (radius) ")"} {}
                },
            }
        }
    }

    /// What a legend shows of it, from a point rightwards.
    pub fn sample(self, [x, y]: [f64; 2]) -> Html {
        html! {
            @if self.mark == Mark::Shaded {
                rect x=(x) y=(y - 5.0) width="20" height="10" fill=(self.colour) opacity=(SHADE) {}
            }
            @if self.mark != Mark::Dots { (self.line(&format!("M{x} {y}h20"), 1.0)) }
            @if self.has_dots() {
                g fill=(self.colour) { (self.marker(&(x + 10.0).to_string(), y, 3.5)) }
            }
        }
    }
}

/// A path through whole-numbered points, in relative steps, which are short. `None` lifts the pen.
pub(super) fn path(points: impl IntoIterator<Item = Option<[i64; 2]>>) -> String {
    let mut text = String::new();
    let mut last: Option<[i64; 2]> = None;
    for point in points {
        // Writing to a string cannot fail.
        _ = match (last, point) {
            // A step of no length shows a lone point.
            (None, Some([x, y])) => write!(text, "M{x} {y}l0 0"),
            (Some([from_x, from_y]), Some([x, y])) => {
                write!(text, " {} {}", x - from_x, y - from_y)
            }
            (_, None) => Ok(()),
        };
        last = point;
    }
    text
}
