//! Reads the expressions of `--constraint` and `--prefer`.

use nom::branch::alt;
use nom::bytes::complete::is_not;
use nom::character::complete::{char, one_of, space0, u32 as number};
use nom::combinator::{all_consuming, cut, opt, verify};
use nom::error::{Error, ErrorKind};
use nom::sequence::{delimited, preceded};
use nom::{Finish, IResult, Parser};

use super::text::quoted;
use crate::model::Constraint;

/// The most levels in an expression. A group is one, and so is each change of operator.
const MAX_DEPTH: usize = 32;
const MAX_LENGTH: usize = 65_536;

/// Reads `a&b`, `a,b`, `a|b`, `(a|b)&c`, `[a|b]` and `[a*2&(b&c)*4]`. Operators bind from left to right.
pub fn constraint(text: &str) -> Result<Option<Constraint>, String> {
    let text = text.trim();
    if matches!(text, "" | "(null)") {
        return Ok(None);
    }
    let refuse = |cause: &str| Err(format!("the constraint {} {cause}", quoted(text)));
    if text.len() > MAX_LENGTH {
        return refuse(&format!("is longer than {MAX_LENGTH} bytes"));
    }
    if text.matches('[').count() > 1 {
        return refuse("has more than one pair of square brackets");
    }
    match all_consuming(|text| expression(text, 0, Constraint::Any)).parse(text).finish() {
        Ok((_, constraint)) => Ok(Some(constraint)),
        Err(Error { code: ErrorKind::TooLarge, .. }) => {
            refuse(&format!("nests deeper than {MAX_DEPTH} levels"))
        }
        Err(Error { input: "", .. }) => refuse("ends too soon"),
        Err(Error { input, .. }) => refuse(&format!("has a mistake at {}", quoted(input))),
    }
}

/// Combines some terms into one constraint.
type Join = fn(Vec<Constraint>) -> Constraint;

/// `either` is the meaning of `|`, which differs inside square brackets.
fn expression(text: &str, mut depth: usize, either: Join) -> IResult<&str, Constraint> {
    let join = |is_or: bool, mut terms: Vec<Constraint>| match (terms.len(), is_or) {
        (1, _) => terms.remove(0),
        (_, true) => either(terms),
        (_, false) => Constraint::All(terms),
    };
    let (mut rest, first) = term(text, depth)?;
    let (mut terms, mut is_or) = (vec![first], false);
    while let (after, Some(operator)) = opt(one_of("&,|")).parse(rest)? {
        if terms.len() > 1 && is_or != (operator == '|') {
            terms = vec![join(is_or, terms)];
            depth += 1;
        }
        is_or = operator == '|';
        let (after, next) = term(after, depth)?;
        terms.push(next);
        rest = after;
    }
    Ok((rest, join(is_or, terms)))
}

fn term(text: &str, depth: usize) -> IResult<&str, Constraint> {
    if depth >= MAX_DEPTH {
        return Err(nom::Err::Failure(Error::new(text, ErrorKind::TooLarge)));
    }
    let group = |open, close, either: Join| {
        delimited(char(open), cut(move |text| expression(text, depth + 1, either)), cut(char(close)))
    };
    let feature = is_not("&,|*()[] \t").map(|name: &str| Constraint::Feature(name.to_owned()));
    let one = alt((group('(', ')', Constraint::Any), group('[', ']', Constraint::Same), feature));
    let count = opt(preceded(char('*'), cut(verify(number, |&nodes| nodes > 0))));
    let counted = (one, count).map(|(one, count)| match count {
        Some(nodes) => Constraint::AtLeast(nodes, Box::new(one)),
        None => one,
    });
    delimited(space0, counted, space0).parse(text)
}
