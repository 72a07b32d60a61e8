//! Parses a rule, after making sure that its tree is shallow enough to build, walk and drop.

use cel::IdedExpr;
use cel::parser::PrattParser;
use cel::parser::pratt_parser::{Lexer, TokenKind};

use super::Unevaluated;

const MAX_RULE_BYTES: usize = 16_384;
const MAX_BRACKETS: u16 = 32;
const MAX_CHAIN: usize = 100;

/// Comes before the cache, which would keep the text.
pub(super) fn check_length(source: &str) -> Result<(), Unevaluated> {
    if source.len() > MAX_RULE_BYTES {
        return Err(Unevaluated(format!("the rule is longer than {MAX_RULE_BYTES} bytes")));
    }
    Ok(())
}

pub(super) fn parse(source: &str) -> Result<IdedExpr, Unevaluated> {
    check_nesting(source)?;
    let parser =
        PrattParser::new().max_recursion_depth(MAX_BRACKETS).enable_optional_syntax(true).error_recovery_limit(0);
    parser.enable_ident_escape_syntax(true).parse(source).map_err(|failure| {
        match failure.errors.iter().map(|error| error.pos).find(|(line, _)| *line > 0) {
            Some((line, column)) => Unevaluated(format!("the rule has a syntax error at line {line}, column {column}")),
            None => Unevaluated("the rule has a syntax error".to_owned()),
        }
    })
}

/// An upper bound on the height of the tree between one pair of brackets.
#[derive(Default)]
struct Group {
    conditionals: usize,
    /// Operators in the current term, and the height of its tallest bracket.
    operators: usize,
    inner: usize,
    tallest_term: usize,
}

impl Group {
    fn end_term(&mut self) {
        self.tallest_term = self.tallest_term.max(self.operators + self.inner);
        (self.operators, self.inner) = (0, 0);
    }

    fn height(&self) -> usize {
        self.conditionals + self.tallest_term.max(self.operators + self.inner)
    }
}

/// The parser limits brackets only, yet `1+1+…`, `a.b.c…` and `a?b:c?d:…` deepen the tree as well.
/// Chains of `&&` and `||` are balanced, so they count as separators.
fn check_nesting(source: &str) -> Result<(), Unevaluated> {
    use TokenKind::*;
    let mut lexer = Lexer::new(source);
    let mut outer = Vec::new();
    let mut group = Group::default();
    let mut previous = TokEnd;
    // Every token takes at least one byte.
    for _ in 0..source.len() {
        let kind = lexer.lex().kind;
        match kind {
            TokEnd => break,
            TokError => return Err(Unevaluated("the rule has a syntax error".to_owned())),
            TokWhitespace | TokComment => continue,
            TokLeftParen | TokLeftBracket | TokLeftBrace => {
                group.operators += 1;
                outer.push(std::mem::take(&mut group));
            }
            TokRightParen | TokRightBracket | TokRightBrace => {
                let height = group.height();
                group = outer.pop().ok_or_else(|| Unevaluated("the rule closes a bracket too many".to_owned()))?;
                group.inner = group.inner.max(height);
            }
            TokQuestion if matches!(previous, TokDot | TokLeftBracket | TokLeftBrace | TokComma) => {}
            TokQuestion => {
                group.conditionals += 1;
                group.end_term();
            }
            TokComma | TokColon | TokLogicalAnd | TokLogicalOr => group.end_term(),
            TokNull | TokFalse | TokTrue | TokReservedWord | TokInt | TokUint | TokFloat | TokString | TokBytes
            | TokIdent => {}
            _ => group.operators += 1,
        }
        if outer.len() > usize::from(MAX_BRACKETS) {
            return Err(Unevaluated(format!("the rule nests brackets more than {MAX_BRACKETS} deep")));
        }
        if group.height() + outer.iter().map(|open| open.conditionals + open.operators).sum::<usize>() > MAX_CHAIN {
            return Err(Unevaluated(format!("the rule chains more than {MAX_CHAIN} operations")));
        }
        previous = kind;
    }
    Ok(())
}
