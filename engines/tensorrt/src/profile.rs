//! The ranges of shapes that the denoiser is built for. TensorRT picks kernels for each, and keeps one set of weights.
//!
//! Stored engines depend on these, so a change here needs a new [`crate::store::FORMAT_VERSION`].

use physwam_engine::graph::Sizes;
use physwam_engine::script::{Command, Pass, Script};
use physwam_engine::{Mode, ModelSpec, Setting};

/// The tokens that a pass runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Actions,
    CurrentFrame,
    Video,
}

/// The index in [`profiles`] that serves a pass.
pub fn index(script: &Script, pass: Pass) -> usize {
    let kind = match pass.first_row {
        0 if script.first_action_row == script.clean_rows => Kind::CurrentFrame,
        0 => Kind::Video,
        _ => Kind::Actions,
    };
    kind as usize
}

pub fn sizes(script: &Script, pass: Pass) -> Sizes {
    Sizes {
        tokens: script.rows - pass.first_row,
        past: script.text_rows + pass.first_row,
        wanted: script.rows - pass.first_wanted,
    }
}

pub fn passes(script: &Script) -> impl Iterator<Item = Pass> {
    script.commands.iter().filter_map(|command| if let Command::Denoise(pass) = command { Some(*pass) } else { None })
}

/// Scripts that between them have every shape of pass that `samples` candidates can have, the fastest mode first.
pub fn scripts(spec: &ModelSpec, samples: usize) -> impl Iterator<Item = Script> {
    let focused = Setting { joint_steps: 2, ..Setting::new(Mode::Focused, 3, samples) };
    let settings = [Setting::new(Mode::Direct, 2, samples), focused, Setting::new(Mode::Joint, 2, samples)];
    settings.into_iter().filter_map(|setting| Script::new(spec, setting).ok())
}

/// The least, usual and greatest sizes of each profile. A model trained for `direct` has none for video.
pub fn profiles(spec: &ModelSpec) -> Vec<[Sizes; 3]> {
    let each = |a: Sizes, b: Sizes, pick: fn(usize, usize) -> usize| Sizes {
        tokens: pick(a.tokens, b.tokens),
        past: pick(a.past, b.past),
        wanted: pick(a.wanted, b.wanted),
    };
    let mut profiles = [None; 3];
    for script in [Setting::DEFAULT_SAMPLES, 1, Setting::MAX_SAMPLES].into_iter().flat_map(|k| scripts(spec, k)) {
        for pass in passes(&script) {
            let sizes = sizes(&script, pass);
            let [least, _, greatest] = profiles[index(&script, pass)].get_or_insert([sizes; 3]);
            (*least, *greatest) = (each(*least, sizes, usize::min), each(*greatest, sizes, usize::max));
        }
    }
    profiles.into_iter().flatten().collect()
}
