//! Writes kernels, in the C of `kernels/fused.cu`.
//!
//! Widths are constants in the text. Addresses, row counts and scales are arguments, so one kernel serves every layer.

use super::expr::{Expr, Job, Regrouped, Rounding, Softmax, VECTOR, View, Windows, whole_vectors};
use super::steps::Kernel;
use crate::Error;
use crate::kernels::BLOCK_THREADS;

/// What every kernel's source follows.
pub const PIECES: &str = include_str!("../../kernels/fused.cu");
pub const KERNEL_NAME: &str = "fused";
pub const WARP: usize = 32;

/// One launch for jobs that read nothing that another of them writes. Each has blocks of its own.
pub fn jobs(jobs: &[Job]) -> Result<Kernel, Error> {
    let mut writer = Writer::default();
    jobs.iter().for_each(|job| writer.job(job));
    writer.finish()
}

pub fn softmax(&Softmax { scores, key_heads, queries, group, keys, visible }: &Softmax) -> Result<Kernel, Error> {
    let mut writer = Writer::default();
    let (start, width) = (writer.pointer(scores), writer.number(scores.stride));
    let (runs, edges) = match visible {
        Some((view, runs)) => {
            let (table, queries) = (writer.pointer(view), writer.number(queries));
            (runs, format!("const int* edges = (const int*){table} + unit / {group} % {queries} * {};", view.stride))
        }
        None => (1, format!("const int edges[2] = {{0, (int){}}};", writer.number(keys))),
    };
    let (kind, bytes) = (scores.kind, scores.kind.bytes());
    let call = format!("softmax({kind:?}, {start} + (size_t)unit * {width} * {bytes}, {width}, {runs}, edges, lane);");
    writer.teams(key_heads * queries * group, WARP, &format!("{edges}\n{call}"));
    writer.finish()
}

#[derive(Default)]
struct Writer {
    body: String,
    threads: usize,
    pointers: Vec<View>,
    numbers: Vec<usize>,
}

impl Writer {
    fn pointer(&mut self, view: View) -> String {
        let known = self.pointers.iter().position(|known| *known == view);
        let index = known.unwrap_or_else(|| {
            self.pointers.push(view);
            self.pointers.len() - 1
        });
        format!("a.p[{index}]")
    }

    fn number(&mut self, number: usize) -> String {
        self.numbers.push(number);
        format!("a.n[{}]", self.numbers.len() - 1)
    }

    fn float(&mut self, value: f32) -> String {
        format!("from_bits({})", self.number(value.to_bits() as usize))
    }

    /// The arguments of a load or a store at `row` and a column.
    fn access(&mut self, view: View, row: &str, column: &str) -> String {
        let column = match view.order {
            Some(Regrouped { head, group, groups }) => format!("regroup({head}, {group}, {groups}, {column})"),
            None => column.into(),
        };
        format!("N, {:?}, {}, (size_t){row} * {} + {column}", view.kind, self.pointer(view), view.stride)
    }

    fn load(&mut self, view: View, column: &str) -> String {
        format!("load({})", self.access(view, "row", column))
    }

    fn value(&mut self, expr: &Expr, column: &str) -> String {
        match *expr {
            Expr::Number(value) => format!("splat({})", self.float(value)),
            Expr::Load(view) => self.load(view, column),
            Expr::First(view) => format!("load(1, {:?}, {}, 0)", view.kind, self.pointer(view)),
            Expr::Add(ref a, ref b) => format!("add({}, {})", self.value(a, column), self.value(b, column)),
            Expr::Mul(ref a, ref b) => format!("mul({}, {})", self.value(a, column), self.value(b, column)),
            Expr::Silu(ref x) => format!("silu({})", self.value(x, column)),
            Expr::Relu2(ref x) => format!("relu2({})", self.value(x, column)),
            Expr::Norm { ref x, gain, length, .. } => {
                let (x, gain) = (self.value(x, column), self.load(gain, &format!("{column} % {length}")));
                format!("mul(mul({x}, splat(scale)), {gain})")
            }
            Expr::Rotary { ref x, cos, sin, half } => {
                let (own, other) = (self.value(x, column), self.value(x, &format!("partner({half}, {column})")));
                let [cos, sin] = [cos, sin].map(|angles| self.load(angles, &format!("{column} % {half}")));
                format!("turn({half}, {column}, {own}, {other}, {cos}, {sin})")
            }
            Expr::Gather { table, indices } => {
                let row = format!("((const int*){})[row * {}]", self.pointer(indices), indices.stride);
                format!("load({})", self.access(table, &row, column))
            }
            Expr::Windows(image, Windows { channels, side, step, padding, bounds: (height, width), pitch, across }) => {
                let (start, View { kind, stride, .. }) = (self.pointer(image), image);
                let windows = format!("{channels}, {side}, {step}, {padding}, {height}, {width}, {pitch}, {across}");
                format!("window(N, {kind:?}, {start}, {stride}, {windows}, row, {column})")
            }
        }
    }

    /// A team takes one span of a row: a norm's group, a rotation's block, or else one vector.
    fn job(&mut self, &Job { ref value, rows, width, target, rounding }: &Job) {
        let block = rounding.map(|rounding| rounding.block);
        let is_wide = value.takes_vectors() && target.takes_vectors() && whole_vectors([width, block.unwrap_or(0)]);
        let n = if is_wide { VECTOR } else { 1 };
        let span = value.norm().map(|(_, length, _)| length).or(block).unwrap_or(n);
        let team = if span / n >= BLOCK_THREADS { BLOCK_THREADS } else { (span / n).next_power_of_two().min(WARP) };
        let spans = width / span;

        let mut body =
            format!("enum {{ N = {n} }};\nunsigned row = unit / {spans}, first = unit % {spans} * {span};\n");
        let each = format!(
            "for (unsigned step = 0, column = first + lane * N; step < {span}; \
             step += LANES({team}) * N, column += LANES({team}) * N) if (step + lane * N < {span})"
        );
        if let Some((x, _, epsilon)) = value.norm() {
            body += &format!("float total = 0.0f;\n{each} total += squares(N, {});\n", self.value(x, "column"));
            body +=
                &format!("float scale = 1.0f / sqrtf(team_sum({team}, total) / {span} + {});\n", self.float(epsilon));
        }
        let value = self.value(value, "column");
        let store = match rounding {
            Some(Rounding { block, scale, fault }) => {
                let row = format!("{} + (size_t)row * {}", self.pointer(target), target.stride);
                format!("quantise(N, {block}, {row}, column, {value}, {}, {})", self.float(scale), self.pointer(fault))
            }
            None => format!("store({}, {value})", self.access(target, "row", "column")),
        };
        self.teams(rows * spans, team, &format!("{body}{each} {store};"));
    }

    /// Adds blocks in which a team runs `body` for each `unit`, with its threads numbered by `lane`.
    fn teams(&mut self, units: usize, team: usize, body: &str) {
        let (start, threads) = (self.number(self.threads), self.number(units * team));
        self.body += &format!(
            "if ((unsigned)index - {start} < {threads}) {{\n\
             unsigned unit = ((unsigned)index - {start}) / {team}, lane = (unsigned)index % {team};\n\
             if (lane >= LANES({team})) return;\n{body}\nreturn;\n}}\n"
        );
        self.threads += (units * team).next_multiple_of(BLOCK_THREADS);
    }

    fn finish(mut self) -> Result<Kernel, Error> {
        // The struct then has no padding.
        self.numbers.resize(self.numbers.len().next_multiple_of(2), 0);
        let (pointers, numbers, body) = (self.pointers.len(), self.numbers.len(), self.body);
        let narrow = |number| u32::try_from(number).map_err(|_| Error::new("the model is too large for one kernel"));
        Ok(Kernel {
            source: format!(
                "typedef struct {{ char* p[{pointers}]; unsigned n[{numbers}]; }} Arguments;\n\
                 KERNEL({KERNEL_NAME}, Arguments) {{\n{body}}}\n"
            ),
            threads: narrow(self.threads)?,
            pointers: self.pointers,
            numbers: self.numbers.into_iter().map(narrow).collect::<Result<_, _>>()?,
        })
    }
}
