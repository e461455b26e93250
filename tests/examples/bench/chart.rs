//! Draws the ratios to Salt as bars on a logarithmic scale, in SVG.

use std::fmt::Write;

use crate::report::figure;
use crate::salt::Ratio;

const LEFT: f64 = 110.0;
const DECADE: f64 = 130.0;
const ROW: usize = 24;

pub fn draw(ratios: &[Ratio]) -> String {
    let (bottom, x) =
        (50 + ROW * ratios.len(), |times: f64| LEFT + DECADE * times.max(1.0).log10());
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 820 {}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{LEFT}' y='24' font-size='15' font-weight='bold'>How many times better than Salt</text>\n",
        bottom + 28
    );
    for times in [1.0, 10.0, 100.0, 1000.0] {
        let (x, label) = (x(times), bottom + 16);
        let _ = writeln!(svg, "<path d='M{x} 40V{bottom}' stroke='#ddd'/>");
        let _ = writeln!(
            svg,
            "<text x='{x}' y='{label}' text-anchor='middle' fill='#666'>{times}</text>"
        );
    }
    for (Ratio { name, times, figures }, top) in ratios.iter().zip((46..).step_by(ROW)) {
        let (end, line, times) = (x(*times), top + 13, figure(*times));
        let _ =
            writeln!(svg, "<text x='{}' y='{line}' text-anchor='end'>{name}</text>", LEFT - 8.0);
        let _ = writeln!(
            svg,
            "<rect x='{LEFT}' y='{top}' width='{:.1}' height='17' fill='#2b7a78'/>",
            end - LEFT
        );
        let label = format!(
            "<tspan font-weight='bold'>{times}×</tspan><tspan dx='8' fill='#666'>{figures}</tspan>"
        );
        let _ = writeln!(svg, "<text x='{:.1}' y='{line}'>{label}</text>", end + 6.0);
    }
    svg + "</svg>\n"
}
