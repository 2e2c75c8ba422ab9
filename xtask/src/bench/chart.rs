//! The README's chart: the processing gap of each case, as bars on one scale.

use super::report::{Comparison, GAP, Report};

const WIDTH: usize = 760;
const ROW: usize = 22;
const BARS_AT: usize = 220;
const LONGEST_BAR: f64 = 470.0;

/// Only cases with a goal are drawn, as only they have an alternative beside the provider.
pub fn svg(report: &Report) -> String {
    let is_drawn = |comparison: &&Comparison| comparison.quantity == GAP && !comparison.goals.is_empty();
    let cases: Vec<_> = report.comparisons.iter().filter(is_drawn).collect();
    let longest = cases.iter().flat_map(|case| &case.series).map(|series| series.median).fold(1.0, f64::max);

    let mut rows = Vec::new();
    for case in cases {
        rows.push(format!(r#"<text x="12" y="17" font-weight="bold">{GAP} of an upgrade, {}</text>"#, case.case));
        for (index, series) in case.series.iter().enumerate() {
            let (length, colour) =
                (series.median / longest * LONGEST_BAR, if index == 0 { "#e6526f" } else { "#afb8c1" });
            rows.push(format!(
                r#"<text x="{}" y="15" text-anchor="end">{}</text><rect x="{BARS_AT}" y="3" width="{length:.0}" height="16" fill="{colour}"/><text x="{:.0}" y="15">{:.2} s</text>"#,
                BARS_AT - 8,
                series.contender,
                BARS_AT as f64 + length + 6.0,
                series.median / 1000.0
            ));
        }
    }
    let height = (rows.len() + 1) * ROW;
    let place = |(index, row)| format!("<g transform=\"translate(0 {})\">{row}</g>\n", index * ROW + ROW / 2);
    let rows: String = rows.into_iter().enumerate().map(place).collect();
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" font-family=\"sans-serif\" \
         font-size=\"13\" fill=\"#1f2328\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{rows}</svg>\n"
    )
}
