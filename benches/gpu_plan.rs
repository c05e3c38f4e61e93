//! Our side of `benches/gpu.py`: `gpu_plan BUNDLE cuda|cpu STEPS SAMPLES`.
//!
//! It prints the inputs of one `direct` plan as JSON. Then it answers each line of input with that plan and its time.

use std::path::Path;
use std::time::Instant;

use physwam_cpu::CpuEngine;
use physwam_engine::probe::Scene;
use physwam_engine::staging::Staging;
use physwam_engine::{Bundle, Engine, Mode, Setting};
use physwam_gpu::CudaGpu;
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [bundle, device, steps, samples] = &arguments[..] else {
        eprintln!("benches/gpu.py runs this");
        return Ok(());
    };
    let (bundle, setting) =
        (Bundle::open(Path::new(bundle))?, Setting::new(Mode::Direct, steps.parse()?, samples.parse()?));
    let (spec, scene) = (bundle.spec(), Scene::new(bundle.spec()));
    let (frames, noise) = (scene.frames(), scene.noise(setting));
    let (request, mut staging) = (scene.request(&frames, &noise, setting), Staging::new(spec, setting)?);
    staging.load(spec, &request)?;
    let Staging { script, columns, initial, generated, timesteps, cos, sin, visible, .. } = staging;
    let sampler = script.steps.iter().map(|step| (step.sigma, step.corrector, step.predictor));
    let inputs = json!({
        "images": scene.images, "text": spec.prompts.runs[scene.prompt.0], "text_rows": script.text_rows,
        "tokens": initial, "generated": generated, "timesteps": timesteps, "cos": cos, "sin": sin, "visible": visible,
        "sampler": sampler.collect::<Vec<_>>(), "clean_rows": script.clean_rows, "action": columns.action.start,
    });
    println!("{inputs}");

    let mut engine: Box<dyn Engine> =
        if device == "cpu" { Box::new(CpuEngine::open(&bundle, None)?) } else { CudaGpu::find()?.open(&bundle)? };
    for _ in std::io::stdin().lines() {
        let start = Instant::now();
        let actions = engine.plan(&request)?;
        println!("{}", json!({"ms": 1e3 * start.elapsed().as_secs_f64(), "actions": actions}));
    }
    Ok(())
}
