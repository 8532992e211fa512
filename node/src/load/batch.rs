//! Cuts the stream into batches.

use std::collections::VecDeque;

use crate::pipe::{Item, QUEUE_BYTES, Receiver, Segment};

/// The pieces of one large transaction gain little by being larger, and the memory is needed for
/// inflating it.
const PIECE_WEIGHT: usize = 16 << 20;

/// Takes the segments that are waiting, up to the last checkpoint among them. Only a transaction
/// that has no end in sight is cut in the middle.
pub fn cut(first: Segment, taken: &mut VecDeque<Item>, receiver: &mut Receiver) -> Vec<Segment> {
    let changes_tables =
        |segment: &Segment| segment.end.as_ref().is_some_and(|end| !end.edits.is_empty());
    let (mut weight, mut batch) = (first.weight(), vec![first]);
    let has_end = |batch: &[Segment]| batch.iter().any(|segment| segment.end.is_some());
    while weight < if has_end(&batch) { QUEUE_BYTES } else { PIECE_WEIGHT }
        && !batch.last().is_some_and(changes_tables)
    {
        match taken.pop_front().or_else(|| receiver.try_receive()) {
            Some(Item::Segment(segment)) => {
                weight += segment.weight();
                batch.push(segment);
            }
            other => {
                other.into_iter().for_each(|item| taken.push_front(item));
                break;
            }
        }
    }
    if let Some(last_whole) = batch.iter().rposition(|segment| segment.end.is_some()) {
        batch
            .drain(last_whole + 1..)
            .rev()
            .for_each(|segment| taken.push_front(Item::Segment(segment)));
    }
    batch
}
