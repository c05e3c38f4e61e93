//! Walks the graph. A value stays a formula until a product or a port needs it in memory.
//!
//! Jobs wait in a queue until the next product, and then run as one launch. A job reads only what was in memory before
//! that launch, so it repeats the formula of any value that is still in the queue.

use physwam_engine::graph::{Graph, Node, Op, Rows, Shape, Sizes, Value, WeightId};
use physwam_engine::token::PATCH;

use super::constant::{Constant, window_width};
use super::expr::{Expr, Job, Kind, Place, Rounding, VECTOR, View, Windows};
use super::source::{self, WARP};
use super::steps::{Product, Program, Step};
use crate::Error;
use crate::device::{Address, Port};

/// Gives the address of some weights, and puts them there if it must.
pub type Constants<'a> = &'a mut dyn FnMut(Constant) -> Result<Address, Error>;

/// The steps that compute a graph's outputs from its inputs, all of which are among `ports`.
pub fn lower(graph: &Graph, ports: &[Port], constants: Constants<'_>) -> Result<Program, Error> {
    let mut readers = vec![Vec::new(); graph.nodes.len()];
    let shapes = graph.shapes().map_err(Error::new)?;
    for (index, node) in graph.nodes.iter().enumerate() {
        node.inputs.iter().for_each(|input| readers[input.0].push(Value(index)));
    }
    let mut lowering = Lowering {
        graph,
        sizes: sizes(graph, &shapes, ports),
        shapes,
        readers,
        ports,
        constants,
        values: vec![None; graph.nodes.len()],
        fault: None,
        jobs: Vec::new(),
        arriving: Vec::new(),
        steps: Vec::new(),
        buffers: Vec::new(),
    };
    for (index, node) in graph.nodes.iter().enumerate() {
        if lowering.values[index].is_none() {
            lowering.values[index] = Some(lowering.formula(Value(index), node)?);
        }
        lowering.keep(Value(index))?;
    }
    lowering.flush()?;
    Ok(Program::new(lowering.steps, &lowering.buffers))
}

fn sizes(graph: &Graph, shapes: &[Shape], ports: &[Port]) -> Sizes {
    let rows = |wanted: Rows| {
        let (name, _) = graph.inputs().find(|(_, value)| shapes[value.0].rows == wanted)?;
        Some(ports.iter().find(|port| port.name == name)?.rows)
    };
    let [tokens, past, wanted] = [Rows::Tokens, Rows::Past, Rows::Wanted].map(|kind| rows(kind).unwrap_or(0));
    Sizes { tokens, past, wanted }
}

pub struct Lowering<'a> {
    graph: &'a Graph,
    shapes: Vec<Shape>,
    sizes: Sizes,
    readers: Vec<Vec<Value>>,
    ports: &'a [Port],
    constants: &'a mut dyn FnMut(Constant) -> Result<Address, Error>,
    values: Vec<Option<Expr>>,
    /// See [`Rounding::fault`].
    fault: Option<View>,
    jobs: Vec<Job>,
    /// Where values will be once the jobs have run.
    arriving: Vec<(Value, View)>,
    steps: Vec<Step>,
    /// The size of each [`Place::Scratch`].
    buffers: Vec<usize>,
}

impl Lowering<'_> {
    fn formula(&mut self, value: Value, Node { op, inputs }: &Node) -> Result<Expr, Error> {
        Ok(match *op {
            Op::Input { ref name, .. } => Expr::Load(self.port(name, value)?),
            Op::Linear { weight, .. } => {
                self.linears(inputs[0], weight)?;
                self.expr(value)
            }
            Op::Conv { weight, bias, window } => {
                let (kind, (rows, out)) = (self.kind(weight), self.size(value));
                let depth = window_width(self.graph, weight);
                let windows = Windows {
                    channels: self.size(inputs[0]).1,
                    side: window.kernel,
                    step: window.stride,
                    padding: window.padding.0,
                    bounds: window.image,
                    pitch: window.image.1,
                    across: window.output().1,
                };
                let (image, left) = (self.in_memory(inputs[0], kind)?, self.buffer(rows, depth, kind));
                self.queue(Expr::Windows(image, windows), (rows, depth), left);
                let sums = self.product(left, Constant::Taps(weight), [rows, out, depth])?;
                self.biased(Expr::Load(sums), bias)?
            }
            Op::Norm { gain, epsilon } => {
                let x = self.expr_if(inputs[0], |x| x.norm().is_none())?.into();
                let length = self.graph.weights[gain.0].count();
                Expr::Norm { x, gain: self.weight(gain, 0)?, length, epsilon }
            }
            Op::Rotary => {
                let half = self.size(inputs[1]).1;
                let (cos, sin) = (self.in_memory(inputs[1], Kind::F32)?, self.in_memory(inputs[2], Kind::F32)?);
                Expr::Rotary { x: self.expr_if(inputs[0], |x| x.keeps_together(2 * half))?.into(), cos, sin, half }
            }
            Op::Attention { head, dtype } => Expr::Load(self.attention(inputs, head, dtype.into())?),
            Op::Quantise { smoothing, block, scale } => {
                if block > WARP * VECTOR {
                    return Err(Error(format!("the graph rotates {block} columns at once; export the bundle again")));
                }
                let (fault, (rows, width)) = (self.fault()?, self.size(value));
                let x = self.expr_if(inputs[0], |x| x.keeps_together(block) && x.takes_vectors())?;
                let (value, target) =
                    (x.times(Expr::Load(self.weight(smoothing, 0)?)), self.buffer(rows, width, Kind::I8));
                self.jobs.push(Job { value, rows, width, target, rounding: Some(Rounding { block, scale, fault }) });
                Expr::Load(target)
            }
            Op::Add | Op::Mul => {
                let a = self.expr(inputs[0]);
                let b = self.expr_if(inputs[1], |b| a.norm().is_none() || b.norm().is_none())?;
                if *op == Op::Add { a.plus(b) } else { a.times(b) }
            }
            Op::Silu => Expr::Silu(self.expr(inputs[0]).into()),
            Op::Relu2 => Expr::Relu2(self.expr(inputs[0]).into()),
            Op::Select => Expr::Gather {
                table: self.in_memory(inputs[0], Kind::F32)?,
                indices: self.in_memory(inputs[1], Kind::F32)?,
            },
            Op::Lookup { table } => Expr::Gather {
                table: self.weight(table, self.size(value).1)?,
                indices: self.in_memory(inputs[0], Kind::F32)?,
            },
            Op::Patches { image, kept } => {
                let (channels, across) = (self.size(inputs[0]).1, kept.1.div_ceil(PATCH));
                let windows =
                    Windows { channels, side: PATCH, step: PATCH, padding: 0, bounds: kept, pitch: image.1, across };
                Expr::Windows(self.in_memory(inputs[0], Kind::F32)?, windows)
            }
            Op::Stack => {
                let (rows, width) = self.size(value);
                let stacked = self.buffer(rows, width, Kind::F32);
                self.stack(inputs, stacked);
                self.flush()?;
                Expr::Load(stacked)
            }
        })
    }

    /// Stores a value in its ports, or in a buffer if several formulas would repeat its own.
    fn keep(&mut self, value: Value) -> Result<(), Error> {
        let is_product = |node: &Value| matches!(self.graph.nodes[node.0].op, Op::Linear { .. } | Op::Conv { .. });
        let readers = &self.readers[value.0];
        let is_costly = !is_product(&value) && !matches!(self.expr(value), Expr::Load(_));
        let is_shared = is_costly && readers.len() > 1 && !readers.iter().all(is_product);
        let ports = self.graph.outputs.iter().filter(|output| output.1 == value);
        let mut targets = ports.map(|(name, _)| self.port(name, value)).collect::<Result<Vec<_>, _>>()?;
        if is_shared && targets.is_empty() {
            let (rows, width) = self.size(value);
            targets.push(self.buffer(rows, width, Kind::F32));
        }
        for target in targets {
            self.write(value, target);
            self.arriving.push((value, target));
        }
        Ok(())
    }

    /// Runs, as one product, every linear layer that reads `x` and has weights of the same type as `like`.
    fn linears(&mut self, x: Value, like: WeightId) -> Result<(), Error> {
        let (kind, (rows, depth)) = (self.kind(like), self.size(x));
        let layers = self.readers[x.0].iter().filter_map(|&reader| match self.graph.nodes[reader.0].op {
            Op::Linear { weight, bias, scales } if self.kind(weight) == kind => Some((reader, weight, bias, scales)),
            _ => None,
        });
        let layers: Vec<_> = layers.collect();
        let unit = match self.graph.nodes[x.0].op {
            Op::Quantise { scale, .. } => Some(scale),
            _ => None,
        };
        if unit.is_some() != (kind == Kind::I8) {
            return Err(Error::new(
                "the graph's int8 layers do not match its quantised values; export the bundle again",
            ));
        }
        let left = match self.expr(x) {
            Expr::Load(view @ View { offset: 0, order: None, .. }) if view.kind == kind => view,
            _ => self.copy(x, kind),
        };
        let weights = Constant::Joined(layers.iter().map(|layer| layer.1).collect());
        let columns = layers.iter().map(|layer| self.size(layer.0).1).sum();
        let mut sums = self.product(left, weights, [rows, columns, depth])?;
        for (layer, _, bias, scales) in layers {
            let mut result = Expr::Load(sums);
            if let Some((scales, unit)) = scales.zip(unit) {
                let scales = Expr::Load(self.weight(scales, 0)?).times(Expr::Number(unit));
                result = result.times(scales).plus(Expr::First(self.fault()?));
            }
            self.values[layer.0] = Some(self.biased(result, bias)?);
            sums = sums.at(0, self.size(layer).1);
        }
        Ok(())
    }

    fn product(&mut self, left: View, weights: Constant, [rows, columns, depth]: [usize; 3]) -> Result<View, Error> {
        let right = View::new(Place::Fixed((self.constants)(weights)?), left.kind, depth).into();
        let sums = self.buffer(rows, columns, left.kind.of_product());
        let (left, out) = (left.into(), sums.into());
        let product = Product { left, right, is_transposed: true, out, rows, columns, depth, batch: 1, scale: 1.0 };
        self.step(Step::Product(product)).map(|()| sums)
    }

    fn biased(&mut self, x: Expr, bias: Option<WeightId>) -> Result<Expr, Error> {
        Ok(match bias {
            Some(bias) => x.plus(Expr::Load(self.weight(bias, 0)?)),
            None => x,
        })
    }

    fn fault(&mut self) -> Result<View, Error> {
        if let Some(fault) = self.fault {
            return Ok(fault);
        }
        let fault = self.buffer(1, 1, Kind::F32);
        self.fault = Some(fault);
        self.queue(Expr::Number(0.0), (1, 1), fault);
        self.flush().map(|()| fault)
    }

    fn kind(&self, id: WeightId) -> Kind {
        self.graph.weights[id.0].dtype.into()
    }

    fn weight(&mut self, id: WeightId, stride: usize) -> Result<View, Error> {
        Ok(View::new(Place::Fixed((self.constants)(Constant::Joined(vec![id]))?), self.kind(id), stride))
    }

    /// Indices count as f32, since they are only ever moved.
    fn port(&self, name: &str, value: Value) -> Result<View, Error> {
        let port = self.ports.iter().find(|port| port.name == name && (port.rows, port.width) == self.size(value));
        let port =
            port.ok_or_else(|| Error(format!("the graph's `{name}` does not suit the model; export it again")))?;
        Ok(View::new(Place::Fixed(port.address), Kind::F32, port.width))
    }

    fn expr(&self, value: Value) -> Expr {
        self.values[value.0].clone().expect("operands are earlier nodes")
    }

    /// A value's formula if that `suits`, or else a load of it.
    fn expr_if(&mut self, value: Value, suits: impl Fn(&Expr) -> bool) -> Result<Expr, Error> {
        if !suits(&self.expr(value)) {
            let copy = self.copy(value, Kind::F32);
            self.arriving.push((value, copy));
            self.flush()?;
        }
        Ok(self.expr(value))
    }

    /// Where the next job can read a value. If it has to be stored for that, it is rounded to `kind`.
    pub fn in_memory(&mut self, value: Value, kind: Kind) -> Result<View, Error> {
        if self.arriving.iter().any(|arriving| arriving.0 == value) {
            self.flush()?;
        }
        if let Expr::Load(view @ View { order: None, .. }) = self.expr(value) {
            return Ok(view);
        }
        let copy = self.copy(value, kind);
        self.flush().map(|()| copy)
    }

    fn copy(&mut self, value: Value, kind: Kind) -> View {
        let (rows, width) = self.size(value);
        let copy = self.buffer(rows, width, kind);
        self.write(value, copy);
        copy
    }

    /// A value's rows and columns.
    pub fn size(&self, value: Value) -> (usize, usize) {
        (self.shapes[value.0].rows.count(self.sizes), self.shapes[value.0].width)
    }

    pub fn buffer(&mut self, rows: usize, width: usize, kind: Kind) -> View {
        self.buffers.push(rows * width * kind.bytes());
        View::new(Place::Scratch(self.buffers.len() - 1), kind, width)
    }

    pub fn queue(&mut self, value: Expr, (rows, width): (usize, usize), target: View) {
        self.jobs.push(Job { value, rows, width, target, rounding: None });
    }

    pub fn write(&mut self, value: Value, target: View) {
        self.queue(self.expr(value), self.size(value), target);
    }

    /// Writes the rows of all the parts, one after another.
    pub fn stack(&mut self, parts: &[Value], mut target: View) {
        for &part in parts {
            self.write(part, target);
            target = target.at(self.size(part).0, 0);
        }
    }

    /// Adds a step, after the jobs that wait.
    pub fn step(&mut self, step: Step) -> Result<(), Error> {
        self.flush().map(|()| self.steps.push(step))
    }

    fn flush(&mut self) -> Result<(), Error> {
        if !self.jobs.is_empty() {
            self.steps.push(Step::Kernel(source::jobs(&std::mem::take(&mut self.jobs))?));
        }
        self.arriving.drain(..).for_each(|(value, view)| self.values[value.0] = Some(Expr::Load(view)));
        Ok(())
    }
}
