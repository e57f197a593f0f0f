//! Renders a problem as a compiler does: the cause, the place, the line with a pointer, and the hint.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Origin, Renderer, Snippet};

use super::text::{Colour, safe};
use crate::problem::{Level, Problem};

/// One or more lines, with a final newline.
pub fn render(problem: &Problem, colour: Colour) -> String {
    let level = match problem.level {
        Level::Error => annotate_snippets::Level::ERROR,
        Level::Warning => annotate_snippets::Level::WARNING,
        Level::Note => annotate_snippets::Level::NOTE,
    };
    let mut group = Group::with_title(level.primary_title(safe(&problem.cause)));
    if let Some(place) = &problem.place {
        let file = safe(&place.file);
        group = match (&place.excerpt, place.line) {
            (Some((text, span)), Some(line)) => {
                let (text, span) = safe_excerpt(text, span);
                let snippet = Snippet::source(text).path(file).line_start(line);
                group.element(snippet.annotation(AnnotationKind::Primary.span(span)))
            }
            (None, Some(line)) => group.element(Origin::path(file).line(line)),
            (_, None) => group.element(Origin::path(file)),
        };
    }
    if let Some(hint) = &problem.hint {
        group = group.element(annotate_snippets::Level::HELP.message(safe(hint)));
    }
    let renderer = if colour == Colour::On { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group]) + "\n"
}

/// Escapes the line and moves the span to match. A span that is out of bounds or splits a character shrinks
/// to fit.
fn safe_excerpt(text: &str, span: &Range<usize>) -> (String, Range<usize>) {
    let text = text.trim_end_matches(['\r', '\n']).replace('\t', " ");
    let moved = |byte: usize| {
        let boundary = (0..=byte.min(text.len())).rfind(|&at| text.is_char_boundary(at));
        safe(&text[..boundary.unwrap_or(0)]).len()
    };
    (safe(&text).into_owned(), moved(span.start.min(span.end))..moved(span.end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_the_line_and_the_hint() {
        let problem = Problem::error("\"x\" is not a number").hint("write CPUs=8").in_file("slurm.conf");
        let problem = problem.at_line(12).showing("NodeName=\x1b CPUs=x", 16..17);
        insta::assert_snapshot!(render(&problem, Colour::Off), @r#"
        error: "x" is not a number
          --> slurm.conf:12:22
           |
        12 | NodeName=\u{1b} CPUs=x
           |                      ^
           |
           = help: write CPUs=8
        "#);
    }

    #[test]
    fn a_wrong_span_does_not_panic() {
        for span in [1..2, 7..90, 50..60, 0..0] {
            let problem = Problem::warning("odd").in_file("f").at_line(1).showing("éé", span);
            assert!(render(&problem, Colour::Off).contains("éé"));
        }
    }
}
