//! `dirty_values`: what becomes of a value that is not of its field's type.

use simd_json::{Node, StaticNode};

use super::field::Scalar;
use super::tape::Edit;

/// A value is dropped only if its field is optional. Otherwise the document is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirtyValues {
    /// Refuse the document. The default for a fixed schema.
    Reject,
    /// Convert the value, or refuse. The default once a schema has a pattern or `auto`.
    CoerceOrReject,
    /// Convert the value, or drop it.
    CoerceOrDrop,
    /// Drop the value.
    Drop,
}

impl DirtyValues {
    pub(super) fn coerces(self) -> bool {
        matches!(self, Self::CoerceOrReject | Self::CoerceOrDrop)
    }

    pub(super) fn drops(self) -> bool {
        matches!(self, Self::CoerceOrDrop | Self::Drop)
    }
}

/// The number in a string, if it is finite.
pub(super) fn parse_float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Whether an integer field was given one written as a float, such as `2008.0`, as data frames export them.
pub(super) fn spells_integer(node: Node<'_>, scalar: Scalar) -> bool {
    let is_exact =
        |number: f64| number.fract() == 0.0 && number.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64;
    matches!((scalar, node), (Scalar::Int32 | Scalar::Int64, Node::Static(StaticNode::F64(number))) if is_exact(number))
}

/// What turns `node` into a value of type `scalar`, if anything does.
pub(super) fn conversion(node: Node<'_>, scalar: Scalar, may_truncate: bool) -> Option<Edit> {
    use StaticNode::{Bool, F64, I64, U64};
    let text = match (scalar, node) {
        (Scalar::String, Node::Static(Bool(_) | F64(_) | I64(_) | U64(_))) => return Some(Edit::Quote),
        (Scalar::Int32 | Scalar::Int64, _) => {
            let integer: i64 = match node {
                Node::String(text) => text.parse().ok()?,
                Node::Static(Bool(truth)) => truth.into(),
                Node::Static(F64(number))
                    if number.abs() < i64::MAX as f64 && (may_truncate || number.fract() == 0.0) =>
                {
                    number as i64
                }
                _ => return None,
            };
            (scalar == Scalar::Int64 || i32::try_from(integer).is_ok()).then(|| integer.to_string())?
        }
        (Scalar::Float, Node::String(text)) => format!("{:?}", parse_float(text)?),
        (Scalar::Float, Node::Static(Bool(truth))) => format!("{:?}", f64::from(truth)),
        (Scalar::Bool, Node::String(text)) => text.to_ascii_lowercase().parse::<bool>().ok()?.to_string(),
        (Scalar::Bool, Node::Static(I64(0) | U64(0))) => false.to_string(),
        (Scalar::Bool, Node::Static(I64(1) | U64(1))) => true.to_string(),
        _ => return None,
    };
    Some(Edit::Replace(text))
}
