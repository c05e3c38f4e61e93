//! Compiles the kernels for Orin and builds each bundle's engines, with no GPU: `dry_build BUNDLE...`.
//!
//! It needs NVRTC 12 and TensorRT-RTX. The engines are measured and thrown away. `LOG=debug` shows the builder's log.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use physwam_engine::Bundle;
use physwam_engine::bundle::Part;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let level: tracing::Level = std::env::var("LOG").as_deref().unwrap_or("warn").parse()?;
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level).init();
    println!("kernels for sm_87: {} bytes", physwam_tensorrt::compile_kernels(12, 87)?.len());
    for path in std::env::args_os().skip(1).map(PathBuf::from) {
        let bundle = Bundle::open(&path)?;
        for part in Part::ALL {
            let (started, reports) = (Instant::now(), AtomicUsize::new(0));
            let progress = |_: &str, done: f64| _ = reports.fetch_add((done > 0.0).into(), Ordering::Relaxed);
            let engine = physwam_tensorrt::compile_without_gpu(&bundle, part, &progress)?;
            let weights = path.join(part.weights_file()).metadata()?.len();
            let (name, took) = (part.name(), started.elapsed());
            println!("{}: {name}: {engine} bytes from {weights} of weights, in {took:.1?}", path.display());
            if reports.into_inner() == 0 {
                return Err("the builder reported no progress".into());
            }
        }
    }
    Ok(())
}
