//! One kind of chart: lines, dots and intervals on two labelled axes.
//!
//! On a page it takes the width it is given, and its text keeps its size. As a file it is a plain
//! SVG picture.

mod marks;
mod plot;
mod scale;

use maud::{Html, html};

use self::marks::Pen;
use self::plot::{Plot, Width};

/// The width of a saved picture.
const SAVED_WIDTH: f64 = 640.0;
/// About the width of a letter.
const LETTER: f64 = 7.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Line,
    Dots,
    /// Dots joined by a line.
    Both,
    /// A line whose intervals are a shaded area.
    Shaded,
    /// A grey line, for measurements.
    Measured,
    /// A dashed grey line that the others are read against.
    Guide,
    /// The same as a broad pale line, which shows under a curve that follows it.
    Band,
}

pub(super) struct Series {
    /// Empty to leave it out of the legend.
    pub name: String,
    pub mark: Mark,
    /// A NaN breaks the line, and an infinity lies on the chart's edge.
    pub points: Vec<[f64; 2]>,
    /// An x with the low and high y.
    pub intervals: Vec<[f64; 3]>,
}

#[derive(Default)]
pub(super) struct Axis {
    pub label: String,
    /// Logarithmic, if the values are positive and span a factor of 30.
    pub may_be_log: bool,
    /// Names of the positions 0, 1, ...; empty for a numeric axis.
    pub categories: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Shape {
    #[default]
    Plain,
    /// Both axes get one scale.
    Square,
    /// One of many in a grid.
    Small,
    /// A record over time, which can be zoomed.
    Record,
    /// The same, but low.
    Strip,
}

#[derive(Default)]
pub(super) struct Chart {
    pub title: String,
    /// How to read it.
    pub note: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    pub shape: Shape,
}

impl Series {
    pub fn new(
        name: impl ToString,
        mark: Mark,
        points: impl IntoIterator<Item = [f64; 2]>,
    ) -> Series {
        Series {
            name: name.to_string(),
            mark,
            points: points.into_iter().collect(),
            intervals: Vec::new(),
        }
    }

    /// A guide at height `y`, from the least to the greatest of `xs`.
    pub fn level(name: &str, y: f64, xs: impl IntoIterator<Item = f64>) -> Series {
        Series::new(name, Mark::Guide, scale::ends_of(xs).map(|x| [x, y]))
    }

    /// An upright guide at each of `xs`.
    pub fn rules(name: &str, xs: impl IntoIterator<Item = f64>) -> Series {
        let rule = |x: f64| [f64::NEG_INFINITY, f64::INFINITY, f64::NAN].map(|y| [x, y]);
        Series::new(name, Mark::Guide, xs.into_iter().flat_map(rule))
    }

    pub fn with_intervals(self, intervals: impl IntoIterator<Item = [f64; 3]>) -> Series {
        Series {
            intervals: intervals.into_iter().collect(),
            ..self
        }
    }
}

impl Axis {
    pub fn linear(label: impl ToString) -> Axis {
        Axis {
            label: label.to_string(),
            ..Default::default()
        }
    }

    pub fn log(label: impl ToString) -> Axis {
        Axis {
            may_be_log: true,
            ..Axis::linear(label)
        }
    }
}

impl Shape {
    pub fn is_zoomable(self) -> bool {
        matches!(self, Shape::Record | Shape::Strip)
    }
}

pub(super) fn shortened(text: &str, most: usize) -> String {
    let text = text.replace(char::is_control, " ");
    if text.chars().count() <= most {
        return text;
    }
    text.chars().take(most - 1).chain(['…']).collect()
}

fn width_of(text: &str) -> f64 {
    text.chars().count() as f64 * LETTER
}

impl Chart {
    pub fn new(title: impl ToString, x: Axis, y: Axis, series: Vec<Series>) -> Chart {
        Chart {
            title: title.to_string(),
            x,
            y,
            series,
            ..Default::default()
        }
    }

    pub fn noted(self, note: impl ToString) -> Chart {
        let note = note.to_string().trim().to_owned();
        Chart { note, ..self }
    }

    pub fn shaped(self, shape: Shape) -> Chart {
        Chart { shape, ..self }
    }

    pub fn is_empty(&self) -> bool {
        let is_content = |series: &&Series| !matches!(series.mark, Mark::Guide | Mark::Band);
        let content = self.series.iter().filter(is_content);
        content
            .flat_map(|series| &series.points)
            .all(|point| point[1].is_nan())
    }

    /// The name and the pen of each series that has a name and something to show.
    fn legend(&self) -> Vec<(String, Pen)> {
        let all = self.series.iter().zip(Pen::for_each(self));
        all.filter(|(series, _)| !series.name.is_empty() && !series.points.is_empty())
            .map(|(series, pen)| (shortened(&series.name, 60), pen))
            .collect()
    }

    /// A figure that fills the width of its place on a page.
    pub fn html(&self) -> Html {
        let plot = Plot::new(self, Width::Fluid);
        html! {
            figure aria-label=(self.title) {
                div.title { (self.title) }
                div.frame style={"padding-left:" (plot.left) "px;padding-bottom:" (plot.below) "px"} {
                    (plot.svg([0.0, 0.0]))
                }
                div.legend {
                    @for (name, pen) in self.legend() {
                        span { svg width="22" height="12" { (pen.sample([0.0, 6.0])) } " " (name) }
                    }
                }
                @if !self.note.is_empty() { figcaption { (self.note) } }
            }
        }
    }

    /// A picture that stands alone.
    pub fn svg(&self) -> String {
        const TOP: f64 = 34.0;
        const LINE: f64 = 18.0;
        let plot = Plot::new(self, Width::Within(SAVED_WIDTH));
        let mut cursor = [16.0, TOP + plot.height + plot.below + 12.0];
        let mut legend = Vec::new();
        for (name, pen) in self.legend() {
            let needed = width_of(&name) + 40.0;
            if cursor[0] + needed > SAVED_WIDTH {
                cursor = [16.0, cursor[1] + LINE];
            }
            legend.push((name, pen, cursor));
            cursor[0] += needed;
        }
        let height = cursor[1] + 14.0;
        let picture = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(SAVED_WIDTH) height=(height)
                viewBox={"0 0 " (SAVED_WIDTH) " " (height)} font-family="sans-serif" font-size="12"
            {
                rect width="100%" height="100%" fill="#fff" {}
                text x="50%" y="20" text-anchor="middle" font-size="14" {
                    (shortened(&self.title, 74))
                }
                (plot.svg([plot.left, TOP]))
                @for (name, pen, [x, y]) in legend {
                    (pen.sample([x, y]))
                    text x=(x + 26.0) y=(y + 4.0) { (name) }
                }
            }
        };
        picture.into_string()
    }
}
