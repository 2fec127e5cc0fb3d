//! Line charts, as SVG.

use std::path::Path;

use plotters::prelude::*;

use super::Outcome;

const COLOURS: [RGBColor; 4] =
    [RGBColor(31, 119, 180), RGBColor(230, 120, 20), RGBColor(44, 160, 44), RGBColor(200, 40, 40)];

pub struct Chart {
    pub title: &'static str,
    /// What the two axes show.
    pub axes: [&'static str; 2],
    /// Each with its name in the legend, or with none.
    pub lines: Vec<(String, Vec<(f32, f32)>)>,
}

fn span(values: impl Iterator<Item = f32>) -> std::ops::Range<f32> {
    let (low, high) =
        values.filter(|value| value.is_finite()).fold((0f32, 0f32), |(low, high), it| (low.min(it), high.max(it)));
    low..high.max(low + 1e-6)
}

/// Writes the charts side by side.
pub fn write(path: &Path, charts: &[Chart]) -> Outcome {
    let page = SVGBackend::new(path, (440 * charts.len() as u32, 300)).into_drawing_area();
    page.fill(&WHITE)?;
    for (area, Chart { title, axes, lines }) in page.split_evenly((1, charts.len())).iter().zip(charts) {
        let points = || lines.iter().flat_map(|line| &line.1);
        let mut chart = ChartBuilder::on(area)
            .caption(title, ("sans-serif", 18))
            .margin(10)
            .x_label_area_size(36)
            .y_label_area_size(48)
            .build_cartesian_2d(span(points().map(|point| point.0)), span(points().map(|point| point.1)))?;
        chart.configure_mesh().max_light_lines(0).x_labels(6).y_labels(6).x_desc(axes[0]).y_desc(axes[1]).draw()?;
        for ((name, points), colour) in lines.iter().zip(COLOURS.into_iter().cycle()) {
            let line = chart.draw_series(LineSeries::new(points.iter().copied(), colour))?;
            if !name.is_empty() {
                line.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], colour));
            }
        }
        if lines.iter().any(|line| !line.0.is_empty()) {
            chart
                .configure_series_labels()
                .position(SeriesLabelPosition::UpperRight)
                .background_style(WHITE.mix(0.8))
                .draw()?;
        }
    }
    Ok(page.present()?)
}
