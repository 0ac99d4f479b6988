//! A line chart as SVG, for the page, the report and the benchmarks.

use std::ops::Range;

use derive_more::Display;
use itertools::Itertools;
use maud::{Markup, PreEscaped, html};

use super::CHART_STYLE;
pub use super::axis::Scale;
use crate::{report::tone::Tone, units::Unit};

const SIZE: (f64, f64) = (560.0, 250.0);
/// Where the lines are drawn, from left to right and from bottom to top.
const PLOT: (Range<f64>, Range<f64>) = (68.0..532.0, 222.0..66.0);
/// About the width of a letter in the legend, and of a mark's number.
const LETTER: f64 = 6.2;
const NUMBER: f64 = 16.0;

/// ```
/// use flyball::{report::chart::{Chart, Series, Stroke}, units::Unit};
///
/// let copied = Series::new("flyball", Stroke::Blue, [(0.0, 10e6), (30.0, 45e6), (60.0, 50e6)]);
/// let svg = Chart::new("Copy rate", Unit::BytesPerSecond, vec![copied]).svg();
/// assert!(svg.starts_with("<svg") && svg.contains("40 MB/s"));
/// ```
#[derive(Clone, Debug)]
pub struct Chart {
    pub title: String,
    pub x: Scale,
    /// The part of the x axis to show.
    pub range: Range<f64>,
    pub y: Unit,
    /// Higher values are drawn at the top edge, so that one outlier does not flatten the rest.
    pub ceiling: Option<f64>,
    pub series: Vec<Series>,
    pub marks: Vec<Mark>,
}

#[derive(Clone, Debug)]
pub struct Series {
    name: String,
    stroke: Stroke,
    points: Vec<(f64, f64)>,
}

/// It is displayed as its CSS class.
#[derive(Clone, Copy, Debug, PartialEq, Display)]
#[display(rename_all = "lowercase")]
pub enum Stroke {
    Blue,
    Orange,
    Green,
    Purple,
    Faint,
    Dashed,
}

/// Something that happened over a stretch of the x axis.
#[derive(Clone, Debug)]
pub struct Mark {
    pub(super) number: usize,
    pub(super) range: Range<f64>,
    pub(super) tone: Tone,
    pub(super) text: String,
}

impl Series {
    /// A point that is not finite breaks the line.
    pub fn new(name: &str, stroke: Stroke, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { name: name.into(), stroke, points: Vec::from_iter(points) }
    }

    fn finite(&self) -> impl Iterator<Item = &(f64, f64)> {
        self.points.iter().filter(|point| is_finite(point))
    }
}

impl Chart {
    /// Over the seconds that the series span.
    pub fn new(title: &str, y: Unit, series: Vec<Series>) -> Self {
        let xs = series.iter().flat_map(Series::finite).map(|point| point.0);
        let (start, end) = xs.minmax().into_option().unwrap_or_default();
        let (x, range) = (Scale::Of(Unit::Seconds), start..end);
        Self { title: title.into(), x, range, y, ceiling: None, series, marks: Vec::new() }
    }

    /// A whole file, which is light or dark as its viewer prefers.
    pub fn svg(&self) -> String {
        self.draw(html! { style { (PreEscaped(CHART_STYLE)) } }).into_string()
    }

    /// For a page, which has the style.
    pub(super) fn inline(&self) -> Markup {
        self.draw(html! {})
    }

    fn draw(&self, style: Markup) -> Markup {
        let highest =
            self.series.iter().flat_map(Series::finite).map(|it| it.1).fold(0.0, f64::max);
        let xs = self.range.start..self.range.end.max(self.range.start + 1.0);
        let frame = Frame { xs, ys: 0.0..self.top(highest) };
        let ((width, height), (across, up)) = (SIZE, PLOT);
        let size = format!("0 0 {width} {height}");
        html! {
            svg.chart xmlns="http://www.w3.org/2000/svg" viewBox=(size) role="img" aria-label=(self.title) {
                (style)
                rect.paper width=(width) height=(height) {}
                text.title x="14" y="22" { (self.title) }
                (self.legend())
                @for (value, label) in Scale::Of(self.y).ticks(&frame.ys, 5) {
                    @let y = frame.y(value);
                    path.grid d={ "M" (across.start) " " (y) "H" (across.end) } {}
                    text.y x=(across.start - 7.0) y=(y + 4.0) {
                        @if y == up.end && highest > frame.ys.end { "≥ " }
                        (label)
                    }
                }
                @for (value, label) in self.x.ticks(&frame.xs, 6) {
                    path.grid d={ "M" (frame.x(value)) " " (up.start) "v5" } {}
                    text.x x=(frame.x(value)) y=(up.start + 18.0) { (label) }
                }
                (self.marks(&frame))
                @for series in self.series.iter().rev() {
                    path.line.(series.stroke) d=(frame.path(series)) {}
                }
            }
        }
    }

    /// The round value at the top of the y axis.
    fn top(&self, highest: f64) -> f64 {
        let least = if self.y == Unit::BytesPerSecond { 1e3 } else { 1e-3 };
        let needed = (highest * 1.05).min(self.ceiling.unwrap_or(f64::MAX)).max(least);
        let step = Scale::Of(self.y).step(needed, 5);
        (needed / step).ceil() * step
    }

    fn legend(&self) -> Markup {
        let lefts = self.series.iter().scan(14.0, |left, series| {
            let width = 36.0 + series.name.chars().count() as f64 * LETTER;
            Some(std::mem::replace(left, (*left + width).round()))
        });
        html! {
            @for (series, left) in self.series.iter().zip(lefts) {
                path.line.(series.stroke) d={ "M" (left) " 38h17" } {}
                text x=(left + 22.0) y="42" { (series.name) }
            }
        }
    }

    /// Each has a line at its start and a bar for its length, and its number where there is room.
    fn marks(&self, frame: &Frame) -> Markup {
        let (up, mut taken) = (PLOT.1, f64::MIN);
        html! {
            @for mark in &self.marks {
                @let (left, right) = (frame.x(mark.range.start), frame.x(mark.range.end));
                g.mark.(mark.tone) {
                    title { (mark.number) ". " (mark.text) }
                    path d={ "M" (left) " " (up.start) "V" (up.end - 4.0) } {}
                    rect x=(left - 1.0) y=(up.end - 5.0) width=((right - left).round().max(0.0) + 2.0) height="3" {}
                    @if left >= taken + NUMBER {
                        @let () = taken = left;
                        text x=(left) y=(up.end - 8.0) { (mark.number) }
                    }
                }
            }
        }
    }
}

/// Places values on the plot, to a tenth of a pixel.
struct Frame {
    xs: Range<f64>,
    ys: Range<f64>,
}

impl Frame {
    fn x(&self, value: f64) -> f64 {
        place(value, &self.xs, &PLOT.0)
    }

    fn y(&self, value: f64) -> f64 {
        place(value, &self.ys, &PLOT.1)
    }

    /// Each run of points starts with a line of no length, so that a lone point shows as a dot.
    fn path(&self, series: &Series) -> String {
        let runs = series.points.split(|point| !is_finite(point)).filter(|run| !run.is_empty());
        let point = |&(x, y): &(f64, f64)| format!("{} {}", self.x(x), self.y(y));
        runs.map(|run| format!("M{}L{}", point(&run[0]), run.iter().map(point).join(" "))).collect()
    }
}

fn place(value: f64, from: &Range<f64>, onto: &Range<f64>) -> f64 {
    let share = ((value - from.start) / (from.end - from.start)).clamp(0.0, 1.0);
    ((onto.start + share * (onto.end - onto.start)) * 10.0).round() / 10.0
}

fn is_finite((x, y): &(f64, f64)) -> bool {
    x.is_finite() && y.is_finite()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(points: &[(f64, f64)]) -> Chart {
        Chart::new(
            "a <b>",
            Unit::Seconds,
            vec![Series::new("c & d", Stroke::Blue, points.to_vec())],
        )
    }

    #[test]
    fn a_line_breaks_at_a_gap_and_an_outlier_is_shown_as_cut_off() {
        let points = [(0.0, 0.0), (1.0, 0.2), (2.0, f64::NAN), (4.0, 30.0)];
        let svg = Chart { ceiling: Some(0.4), ..chart(&points) }.svg();
        for part in
            [r#"d="M68 222L68 222 184 144M532 66L532 66""#, "≥ 400ms", "a &lt;b&gt;", "c &amp; d"]
        {
            assert!(svg.contains(part), "{part} is not in {svg}");
        }
    }

    #[test]
    fn no_figures_are_too_odd_to_draw() {
        for points in
            [&[][..], &[(5.0, 0.0)], &[(-1e300, -1.0), (1e300, 1e300)], &[(f64::NAN, 1.0)]]
        {
            for x in [Scale::Clock, Scale::Of(Unit::Seconds)] {
                assert!(!Chart { x, ..chart(points) }.svg().contains("NaN"), "{points:?}");
            }
        }
    }
}
