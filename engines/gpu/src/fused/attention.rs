//! Attention as two batched products with a softmax between them.

use physwam_engine::graph::Value;

use super::expr::{Expr, Kind, Regrouped, Softmax, VECTOR, View};
use super::lower::Lowering;
use super::source;
use super::steps::{Operand, Product, Step};
use crate::Error;

impl Lowering<'_> {
    /// `inputs` are those of [`physwam_engine::graph::Op::Attention`].
    pub fn attention(&mut self, inputs: &[Value], head: usize, kind: Kind) -> Result<View, Error> {
        let ((queries, width), key_width) = (self.size(inputs[0]), self.size(inputs[1]).1);
        let (group, key_heads) = (width / key_width, key_width / head);
        let order = (group > 1 && key_heads > 1).then_some(Regrouped { head, group, groups: key_heads });
        let visible = match inputs.get(3) {
            Some(&runs) => Some((self.in_memory(runs, Kind::F32)?, self.size(runs).1 / 2)),
            None => None,
        };

        let asking = View { order, ..self.buffer(queries, width, kind) };
        self.write(inputs[0], asking);
        let keys: usize = [inputs.get(4), inputs.get(1)].into_iter().flatten().map(|&part| self.size(part).0).sum();
        let padded = keys.next_multiple_of(VECTOR);
        let [all_keys, all_values] = [1, 2].map(|new| {
            let parts: Vec<Value> = inputs.get(new + 3).into_iter().chain([&inputs[new]]).copied().collect();
            let joined = self.buffer(padded, key_width, kind);
            self.stack(&parts, joined);
            self.queue(Expr::Number(0.0), (padded - keys, key_width), joined.at(keys, 0));
            joined
        });

        let rows = queries * group;
        let by_head = |view: View| Operand { view: View { stride: key_width, ..view }, apart: head };
        let scores = Operand { view: self.buffer(key_heads * rows, padded, kind), apart: rows * padded };
        let scoring = Product {
            left: by_head(asking),
            right: by_head(all_keys),
            is_transposed: true,
            out: scores,
            rows,
            columns: padded,
            depth: head,
            batch: key_heads,
            scale: (head as f32).sqrt().recip(),
        };
        self.step(Step::Product(scoring.clone()))?;
        let softmax = Softmax { scores: scores.view, key_heads, queries, group, keys, visible };
        self.step(Step::Kernel(source::softmax(&softmax)?))?;
        let result = View { order, ..self.buffer(queries, width, kind) };
        self.step(Step::Product(Product {
            left: scores,
            right: by_head(all_values),
            is_transposed: false,
            out: by_head(result),
            columns: head,
            depth: padded,
            scale: 1.0,
            ..scoring
        }))?;
        Ok(result)
    }
}
