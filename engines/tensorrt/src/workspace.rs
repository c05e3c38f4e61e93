//! Where everything that all settings share lies in the device's memory.

use physwam_engine::bundle::Part;
use physwam_engine::graph::Sizes;
use physwam_engine::script::{Pass, Script};
use physwam_engine::staging::port;
use physwam_engine::token::Columns;
use physwam_engine::{ModelSpec, Setting};

use crate::device::{Address, Call, Port};
use crate::kernels::{MEMORY_WORDS, Strided};
use crate::profile;

/// Hands out aligned places, one after another.
pub struct Arena {
    start: Address,
    alignment: usize,
    pub bytes: usize,
}

impl Arena {
    pub fn new(start: Address, alignment: usize) -> Self {
        Self { start, alignment, bytes: 0 }
    }

    pub fn take(&mut self, bytes: usize) -> Address {
        let place = self.start.bytes(self.bytes);
        self.bytes += bytes.next_multiple_of(self.alignment);
        place
    }

    fn matrix(&mut self, rows: usize, width: usize) -> Strided {
        Strided { start: self.take(4 * rows * width), stride: width }
    }

    /// Each of them is aligned too.
    fn planes(&mut self, count: usize, words: usize) -> Strided {
        self.matrix(count, words.next_multiple_of(self.alignment / 4))
    }
}

/// The denoiser's inputs, but for the cache. A pass's rows seldom start at an aligned address, so they are copied here.
pub struct Inputs {
    pub tokens: Strided,
    pub timesteps: Strided,
    pub cos: Strided,
    pub sin: Strided,
    pub visible: Strided,
    pub wanted: Strided,
}

/// One allocation, with room for the largest setting.
pub struct Workspace {
    pub bytes: usize,
    pub pixels: Vec<Address>,
    pub latents: Strided,
    pub tokens: Strided,
    pub memory: Strided,
    pub velocity: Strided,
    pub inputs: Inputs,
    /// The keys and values of every prompt, by plane.
    pub table: Strided,
    /// The keys and values of this plan, by plane.
    pub cache: Strided,
    /// Where new keys and values are written first, in a model whose rows of them are not aligned.
    pub spare: Option<Strided>,
    /// All but the table, which comes last.
    pub changing_bytes: usize,
}

impl Workspace {
    pub fn new(spec: &ModelSpec, start: Address, alignment: usize) -> Self {
        let rows = profile::scripts(spec, Setting::MAX_SAMPLES).map(|script| script.rows).max().unwrap_or(0);
        let (width, pairs, planes) = (Columns::new(spec.patch_width()).width, spec.rotary.pairs.len(), 2 * spec.layers);
        let mut arena = Arena::new(start, alignment);
        Self {
            pixels: spec.views.iter().map(|v| arena.matrix(v.padded_size().0 * v.padded_size().1, 3).start).collect(),
            latents: arena.matrix(spec.frame_tokens(), spec.patch_width()),
            tokens: arena.matrix(rows, width),
            memory: arena.matrix(rows, width * MEMORY_WORDS),
            velocity: arena.matrix(rows, width),
            inputs: Inputs {
                tokens: arena.matrix(rows, width),
                timesteps: arena.matrix(rows, 1),
                cos: arena.matrix(rows, pairs),
                sin: arena.matrix(rows, pairs),
                visible: arena.matrix(rows, 4),
                wanted: arena.matrix(rows, 1),
            },
            cache: arena.planes(planes, (spec.prompts.longest() + rows) * spec.key_width),
            spare: (!(4 * spec.key_width).is_multiple_of(alignment))
                .then(|| arena.planes(planes, rows * spec.key_width)),
            changing_bytes: arena.bytes,
            table: arena.planes(planes, spec.prompts.table_rows() * spec.key_width),
            bytes: arena.bytes,
        }
    }

    pub fn encoder(&self, spec: &ModelSpec) -> Call {
        let pixels = spec.views.iter().zip(&self.pixels).enumerate().map(|(index, (view, &address))| Port {
            name: port::pixels(index),
            address,
            rows: view.padded_size().0 * view.padded_size().1,
            width: 3,
        });
        let ports = pixels.chain([matrix(port::LATENTS, self.latents, spec.frame_tokens())]).collect();
        Call { part: Part::Encoder, profile: 0, ports }
    }

    pub fn pass(&self, spec: &ModelSpec, script: &Script, pass: Pass) -> Call {
        self.denoiser(spec, profile::index(script, pass), profile::sizes(script, pass))
    }

    pub fn denoiser(&self, spec: &ModelSpec, profile: usize, sizes: Sizes) -> Call {
        let mut ports = vec![
            matrix(port::TOKENS, self.inputs.tokens, sizes.tokens),
            matrix(port::TIMESTEPS, self.inputs.timesteps, sizes.tokens),
            matrix(port::COS, self.inputs.cos, sizes.tokens),
            matrix(port::SIN, self.inputs.sin, sizes.tokens),
            matrix(port::VISIBLE, self.inputs.visible, sizes.tokens),
            matrix(port::WANTED, self.inputs.wanted, sizes.wanted),
            matrix(port::VELOCITY, self.velocity, sizes.wanted),
        ];
        let (present, width) = (self.spare.unwrap_or(self.cache_from(spec, sizes.past)), spec.key_width);
        for plane in 0..2 * spec.layers {
            ports.push(Port { name: port::past(plane), address: self.cache.at(plane), rows: sizes.past, width });
            ports.push(Port { name: port::present(plane), address: present.at(plane), rows: sizes.tokens, width });
        }
        Call { part: Part::Denoiser, profile, ports }
    }

    /// Each plane of the cache, from a row on.
    pub fn cache_from(&self, spec: &ModelSpec, row: usize) -> Strided {
        Strided { start: self.cache.start.words(row * spec.key_width), ..self.cache }
    }
}

fn matrix(name: &str, place: Strided, rows: usize) -> Port {
    Port { name: name.into(), address: place.start, rows, width: place.stride }
}
