//! One setting's script as work for the device, and the block of inputs that it reads.

use bytemuck::cast_slice;
use physwam_engine::script::{Command, Pass};
use physwam_engine::staging::Staging;
use physwam_engine::{ModelSpec, PromptId};

use crate::device::{Address, Call, Work};
use crate::kernels::{Image, Launch, Strided};
use crate::profile;
use crate::workspace::{Arena, Workspace};

/// Where each input of a plan but the frames' pixels lies, in a block that goes up in one copy.
pub struct Block {
    pub bytes: usize,
    start: Address,
    images: Address,
    prompt_rows: Address,
    /// As [`tables`] lists them.
    tables: [Address; 7],
}

fn tables(staging: &Staging) -> [&[u8]; 7] {
    [
        cast_slice(&staging.initial),
        &staging.generated,
        cast_slice(&staging.timesteps),
        cast_slice(&staging.cos),
        cast_slice(&staging.sin),
        cast_slice(&staging.visible),
        cast_slice(staging.wanted(Pass { step: 0, first_row: 0, first_wanted: 0 })),
    ]
}

impl Block {
    pub fn new(spec: &ModelSpec, staging: &Staging, start: Address) -> Self {
        let mut arena = Arena::new(start, align_of::<Image>());
        Self {
            start,
            images: arena.take(spec.views.len() * size_of::<Image>()),
            prompt_rows: arena.take(4 * staging.script.text_rows),
            tables: tables(staging).map(|table| arena.take(table.len())),
            bytes: arena.bytes,
        }
    }

    /// Fills the host's copy of the block.
    pub fn write(
        &self,
        host: &mut [u8],
        spec: &ModelSpec,
        staging: &Staging,
        prompt: PromptId,
        images: impl Iterator<Item = Image>,
    ) {
        let mut put = |place: Address, bytes: &[u8]| {
            host[(place.0 - self.start.0) as usize..][..bytes.len()].copy_from_slice(bytes);
        };
        for (view, image) in images.enumerate() {
            put(self.image(view), bytemuck::bytes_of(&image));
        }
        let padding = std::iter::repeat_n(-1, staging.script.text_rows - spec.prompts.length(prompt));
        let text = spec.prompts.runs[prompt.0].iter().flat_map(|&[start, end]| start as i32..end as i32);
        for (index, row) in padding.chain(text).enumerate() {
            put(self.prompt_rows.words(index), &row.to_ne_bytes());
        }
        self.tables.into_iter().zip(tables(staging)).for_each(|(place, table)| put(place, table));
    }

    fn image(&self, view: usize) -> Address {
        self.images.bytes(view * size_of::<Image>())
    }
}

/// Turns a script's commands into work.
pub struct Lowering<'a> {
    pub spec: &'a ModelSpec,
    pub staging: &'a Staging,
    pub space: &'a Workspace,
    pub block: &'a Block,
    /// Those that the device has bound, in order.
    pub calls: &'a [Call],
}

impl Lowering<'_> {
    /// The whole plan. It leaves [`Staging::collected`] at `collected`.
    pub fn work(&self, collected: Address) -> Vec<Work> {
        let Self { spec, space, block, staging, .. } = *self;
        let (script, [initial, ..]) = (&staging.script, block.tables);
        let values = script.rows * staging.columns.width;
        let text = [2 * spec.layers, script.text_rows, spec.key_width];
        let mut work = vec![Work::Kernel(Launch::load_prompt(space.cache, space.table, block.prompt_rows, text))];
        for &command in &script.commands {
            match command {
                Command::Encode => {
                    for (index, (view, &pixels)) in spec.views.iter().zip(&space.pixels).enumerate() {
                        work.push(Work::Kernel(Launch::convert(block.image(index), pixels, view)));
                    }
                    work.push(self.network(space.encoder(spec)));
                }
                Command::Start(round) => {
                    let patches =
                        Strided { start: space.tokens.start.words(staging.columns.patch.start), ..space.tokens };
                    let launches = [
                        Launch::start(space.tokens.start, space.memory.start, initial.words(round * values), values),
                        Launch::copy_rows(patches, space.latents, script.clean_rows, spec.patch_width()),
                    ];
                    work.extend(launches.map(Work::Kernel));
                }
                Command::Denoise(pass) => self.denoise(pass, &mut work),
                Command::Collect(round) => {
                    let words = staging.collected.len() / script.rounds;
                    let actions = space.tokens.at(script.first_action_row);
                    work.push(Work::Kernel(Launch::copy(collected.words(round * words), actions, words)));
                }
            }
        }
        work
    }

    fn denoise(&self, pass: Pass, work: &mut Vec<Work>) {
        let Self { spec, space, block, staging, .. } = *self;
        let (script, inputs, width) = (&staging.script, &space.inputs, staging.columns.width);
        let [_, generated, timesteps, cos, sin, visible, counting] = block.tables;
        let sizes = profile::sizes(script, pass);
        for (to, table) in [
            (inputs.tokens, space.tokens.start),
            (inputs.timesteps, timesteps.words(pass.step * script.rows)),
            (inputs.cos, cos),
            (inputs.sin, sin),
            (inputs.visible, visible),
        ] {
            let from = table.words(pass.first_row * to.stride);
            work.push(Work::Kernel(Launch::copy(to.start, from, sizes.tokens * to.stride)));
        }
        let wanted = counting.words(staging.wanted(pass)[0] as usize);
        work.push(Work::Kernel(Launch::copy(inputs.wanted.start, wanted, sizes.wanted)));

        work.push(self.network(space.pass(spec, script, pass)));
        if let Some(spare) = space.spare {
            let (cache, words) = (space.cache_from(spec, sizes.past), sizes.tokens * spec.key_width);
            work.push(Work::Kernel(Launch::copy_rows(cache, spare, 2 * spec.layers, words)));
        }
        let row = pass.first_wanted;
        let buffers = [space.tokens.at(row), space.memory.at(row), space.velocity.start, generated.bytes(row * width)];
        work.push(Work::Kernel(Launch::advance(buffers, &script.steps[pass.step], sizes.wanted * width)));
    }

    fn network(&self, call: Call) -> Work {
        Work::Network(self.calls.iter().position(|known| *known == call).expect("every call is bound first"))
    }
}
