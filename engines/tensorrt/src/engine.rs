//! Runs each plan as one graph: the inputs go up, the graph is launched, and the action rows come down.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::time::Duration;

use physwam_engine::staging::Staging;
use physwam_engine::timeline::{Span, Stage, Timeline};
use physwam_engine::{ACTION_WIDTH, Bundle, Engine, EngineError, Frame, ModelSpec, PlanRequest, Setting};

use crate::device::{Address, Call, Device, Mirror, Work};
use crate::kernels::Image;
use crate::plan::{Block, Lowering};
use crate::queue::Queue;
use crate::workspace::Workspace;
use crate::{Error, profile};

/// One pass that takes longer has hung. Nano's video in f32 is estimated at a quarter of this on an AGX Orin.
const LONGEST_PASS: Duration = Duration::from_secs(60);

/// An engine on a [`Device`].
pub struct GpuEngine<D: Device> {
    spec: ModelSpec,
    identity: String,
    description: String,
    state: ManuallyDrop<State<D>>,
}

/// Dropped in this order: the graphs, the contexts that they captured, then the memory.
struct State<D: Device> {
    settings: HashMap<Setting, Prepared<D>>,
    queue: Queue<D>,
    /// Those that the device has bound, in order, and how many of them it has run.
    calls: Vec<Call>,
    warm_calls: usize,
    /// For each view, room for the largest frame so far.
    frames: Vec<Mirror<D>>,
    timeline: Timeline,
    space: Workspace,
    memory: (D::Memory, Address),
}

struct Prepared<D: Device> {
    graph: D::Graph,
    staging: Staging,
    block: Block,
    inputs: Mirror<D>,
    collected: Mirror<D>,
    slowest: Option<Duration>,
}

impl<D: Device> GpuEngine<D> {
    pub fn new(bundle: &Bundle, mut device: D, identity: String, description: String) -> Result<Self, EngineError> {
        let spec = bundle.spec().clone();
        let memory = device.allocate(Workspace::new(&spec, Address(0), D::ALIGNMENT).bytes)?;
        let frames = spec.views.iter().map(|view| Mirror::new(&mut device, 3 * view.width * view.height));
        let state = State {
            settings: HashMap::new(),
            frames: frames.collect::<Result<_, _>>()?,
            queue: Queue::new(device),
            calls: Vec::new(),
            warm_calls: 0,
            timeline: Timeline::default(),
            space: Workspace::new(&spec, memory.1, D::ALIGNMENT),
            memory,
        };
        let mut engine = Self { spec, identity, description, state: ManuallyDrop::new(state) };
        engine.state.upload_prompts(bundle)?;
        Ok(engine)
    }
}

impl<D: Device> State<D> {
    fn upload_prompts(&mut self, bundle: &Bundle) -> Result<(), EngineError> {
        let (spec, table) = (bundle.spec(), bundle.prompt_table().map_err(Error::new)?);
        let rows = spec.prompts.table_rows();
        let mut host = ManuallyDrop::new(self.queue.device.pin(4 * rows * spec.key_width)?);
        for plane in 0..2 * spec.layers {
            let target = bytemuck::cast_slice_mut(&mut host[..]).chunks_exact_mut(spec.key_width);
            table.copy(&[[0, rows]], plane, target).map_err(Error::new)?;
            // SAFETY: a plane of the table is this long. `host` is reused after the wait, and leaks if that fails.
            unsafe { self.queue.start(LONGEST_PASS).upload(&host, self.space.table.at(plane))? };
            self.queue.wait(&|| false)?;
        }
        drop(ManuallyDrop::into_inner(host));
        Ok(())
    }

    /// Binds a call and runs it once, unless that is done. TensorRT's first run of a context cannot be captured.
    fn warm_up(&mut self, call: Call) -> Result<(), EngineError> {
        if !self.calls.contains(&call) {
            self.queue.start(LONGEST_PASS).bind(&call)?;
            self.calls.push(call);
        }
        while self.warm_calls < self.calls.len() {
            let device = self.queue.start(LONGEST_PASS);
            // SAFETY: both name only the workspace, which outlives the queue. Zeros are valid indices.
            unsafe {
                device.clear(self.memory.1, self.space.changing_bytes)?;
                device.enqueue(&Work::Network(self.warm_calls))?;
            }
            self.queue.wait(&|| false)?;
            self.warm_calls += 1;
        }
        Ok(())
    }

    fn prepare(&mut self, spec: &ModelSpec, staging: Staging) -> Result<Prepared<D>, EngineError> {
        self.queue.wait(&|| false)?;
        self.warm_up(self.space.encoder(spec))?;
        for pass in profile::passes(&staging.script) {
            self.warm_up(self.space.pass(spec, &staging.script, pass))?;
        }

        let inputs = Mirror::new(&mut self.queue.device, Block::new(spec, &staging, Address(0)).bytes)?;
        let collected = Mirror::new(&mut self.queue.device, size_of_val(&staging.collected[..]))?;
        let block = Block::new(spec, &staging, inputs.address);
        let lowering = Lowering { spec, staging: &staging, space: &self.space, block: &block, calls: &self.calls };
        let work = lowering.work(collected.address);
        // SAFETY: the work names the workspace and the two mirrors, which are sized for it and outlive the graph.
        let graph = unsafe { self.queue.start(LONGEST_PASS).capture(work)? };
        Ok(Prepared { graph, staging, block, inputs, collected, slowest: None })
    }

    fn run(&mut self, spec: &ModelSpec, request: &PlanRequest<'_>) -> Result<&[[f32; ACTION_WIDTH]], EngineError> {
        let in_time = || if (request.is_late)() { Err(EngineError::Late) } else { Ok(()) };
        let prepared = self.settings.get_mut(&request.setting).expect("the caller prepared it");
        self.timeline.restart();
        prepared.staging.load(spec, request)?;
        self.queue.wait(request.is_late)?;
        in_time()?;
        self.timeline.finish(Stage::Inputs);

        let device = self.queue.start(prepared.hang_limit());
        for (frame, mirror) in request.frames.iter().zip(&mut self.frames) {
            let bytes = pack(device, frame, mirror)?;
            // SAFETY: the mirror is next touched after a wait. The copy runs while the next frame is packed.
            unsafe { device.upload(&mirror.host[..bytes], mirror.address)? };
        }
        let Prepared { graph, staging, block, inputs, collected, slowest } = prepared;
        let images = request.frames.iter().zip(&self.frames).zip(&spec.views);
        let images = images.map(|((frame, mirror), view)| Image::new(mirror.address, frame, view));
        block.write(&mut inputs.host, spec, staging, request.prompt, images);
        self.timeline.finish(Stage::Images);
        // SAFETY: the block names frames that were checked and just uploaded. All are next touched after a wait.
        unsafe {
            device.upload(&inputs.host, inputs.address)?;
            device.launch(graph)?;
            device.download(collected.address, &mut collected.host)?;
        }
        *slowest = (*slowest).max(Some(self.queue.wait(request.is_late)?));
        self.timeline.finish(Stage::Device);
        in_time()?;

        bytemuck::cast_slice_mut(&mut staging.collected).copy_from_slice(&collected.host);
        staging.finish(spec)
    }
}

impl<D: Device> Prepared<D> {
    fn hang_limit(&self) -> Duration {
        match self.slowest {
            Some(slowest) => Duration::from_secs(1) + 10 * slowest,
            None => LONGEST_PASS * profile::passes(&self.staging.script).count() as u32,
        }
    }
}

/// Copies a frame's rows into an idle mirror, which grows if it must, and returns their size.
fn pack<D: Device>(device: &mut D, frame: &Frame<'_>, mirror: &mut Mirror<D>) -> Result<usize, Error> {
    let row = frame.width * frame.format.bytes();
    if mirror.host.len() < row * frame.height {
        *mirror = Mirror::new(device, row * frame.height)?;
    }
    for (packed, padded) in mirror.host.chunks_exact_mut(row).zip(frame.data.chunks(frame.stride)).take(frame.height) {
        packed.copy_from_slice(&padded[..row]);
    }
    Ok(row * frame.height)
}

impl<D: Device> Engine for GpuEngine<D> {
    fn spec(&self) -> &ModelSpec {
        &self.spec
    }

    fn identity(&self) -> &str {
        &self.identity
    }

    fn description(&self) -> String {
        self.description.clone()
    }

    fn prepare(&mut self, setting: Setting) -> Result<(), EngineError> {
        if !self.state.settings.contains_key(&setting) {
            let staging = Staging::new(&self.spec, setting)?;
            let prepared = self.state.prepare(&self.spec, staging)?;
            self.state.settings.insert(setting, prepared);
        }
        Ok(())
    }

    fn plan(&mut self, request: &PlanRequest<'_>) -> Result<&[[f32; ACTION_WIDTH]], EngineError> {
        self.prepare(request.setting)?;
        self.state.run(&self.spec, request)
    }

    fn timeline(&self) -> &[Span] {
        self.state.timeline.spans()
    }
}

impl<D: Device> Drop for GpuEngine<D> {
    /// Freeing memory waits for the device, so that of a hung one is left to the end of the process.
    fn drop(&mut self) {
        if self.state.queue.wait(&|| false).is_ok() {
            // SAFETY: this is the last use of it.
            unsafe { ManuallyDrop::drop(&mut self.state) };
        }
    }
}
