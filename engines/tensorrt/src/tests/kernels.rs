//! The kernels against the CPU's code, on any device.

use std::time::Duration;

use bytemuck::{cast_slice, pod_collect_to_vec};
use physwam_engine::pixels::Converter;
use physwam_engine::sampler::{self, Memory};
use physwam_engine::{Crop, Frame, PixelFormat, View};

use super::stand_in::Controls;
use crate::device::{ALIGNMENT, Device, Mirror, Work};
use crate::kernels::{Image, Launch, MEMORY_WORDS};
use crate::queue::Queue;

const LIMIT: Duration = Duration::from_secs(600);

fn put<D: Device>(queue: &mut Queue<D>, bytes: &[u8]) -> Mirror<D> {
    let mut mirror = Mirror::new(&mut queue.device, bytes.len()).unwrap();
    mirror.host.copy_from_slice(bytes);
    // SAFETY: the mirror outlives the wait.
    unsafe { queue.start(LIMIT).upload(&mirror.host, mirror.address) }.unwrap();
    queue.wait(&|| false).unwrap();
    mirror
}

/// Runs a kernel whose buffers are live, and returns what it left in one of them.
fn run<D: Device>(queue: &mut Queue<D>, launch: Launch, result: &mut Mirror<D>) -> Vec<f32> {
    // SAFETY: the buffers outlive the wait.
    unsafe {
        queue.start(LIMIT).enqueue(&Work::Kernel(launch)).unwrap();
        queue.device.download(result.address, &mut result.host).unwrap();
    }
    queue.wait(&|| false).unwrap();
    pod_collect_to_vec(&result.host)
}

fn random_bytes(seed: usize, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

/// On noise, where a misplaced tap shows most. The CPU rounds its filter's weights to 16 bits, so a value near the
/// middle of two levels may fall on the other.
pub fn check_conversion<D: Device>(queue: &mut Queue<D>) {
    let crop = |left, top, width, height| Crop { left, top, width, height };
    for ((width, height), crop, (view_width, view_height), exact) in [
        ((52, 29), Crop::whole(52, 29), (52, 29), true),
        ((80, 60), crop(7.0, 3.0, 52.0, 29.0), (52, 29), true),
        ((240, 135), Crop::whole(240, 135), (104, 58), false),
        ((333, 250), crop(10.25, 31.5, 300.5, 170.3), (52, 29), false),
        ((20, 12), Crop::whole(20, 12), (64, 36), false),
        ((1, 1), Crop::whole(1, 1), (16, 16), true),
        ((Frame::MAX_SIDE, 3), crop(8100.5, 0.0, 91.5, 3.0), (32, 17), false),
    ] {
        let view = View { name: "front".into(), width: view_width, height: view_height, rope_offset: [0, 0] };
        for format in PixelFormat::ALL {
            let data = random_bytes(width, width * height * format.bytes());
            let frame = Frame { data: &data, width, height, stride: width * format.bytes(), format, crop };
            let mut expected = vec![0.0; 3 * view.padded_size().0 * view.padded_size().1];
            Converter::default().convert(&frame, &view, &mut expected).unwrap();

            let data = put(queue, &data);
            let image = put(queue, bytemuck::bytes_of(&Image::new(data.address, &frame, &view)));
            let mut pixels = put(queue, &vec![0xFF; 4 * expected.len()]);
            let pixels = run(queue, Launch::convert(image.address, pixels.address, &view), &mut pixels);

            let case = format!("{width}x{height} {format:?} {crop:?}");
            let missed: Vec<f32> = pixels.iter().zip(&expected).map(|(a, b)| 127.5 * (a - b).abs()).collect();
            assert!(missed.iter().all(|&levels| levels < 1.01), "{case}");
            let differing = missed.iter().filter(|&&levels| levels > 0.0).count();
            assert!(
                differing <= if exact { 0 } else { missed.len() / 25 },
                "{differing} of {} in {case}",
                missed.len()
            );
        }
    }
}

pub fn check_sampler<D: Device>(queue: &mut Queue<D>) {
    const VALUES: usize = 1000;
    let floats = |seed| random_bytes(seed, VALUES).into_iter().map(|byte| f32::from(byte) / 37.0 - 3.0).collect();
    let moves: Vec<u8> = (0..VALUES).map(|index| (index % 3 > 0).into()).collect();
    for steps in [1, 2, 4, 30] {
        let (mut samples, mut memories): (Vec<f32>, _) = (floats(0), vec![Memory::default(); VALUES]);
        let (initial, generated) = (put(queue, cast_slice(&samples)), put(queue, &moves));
        let (mut tokens, memory) = (put(queue, &[0xFF; 4 * VALUES]), put(queue, &[0xFF; 4 * MEMORY_WORDS * VALUES]));
        let start = Launch::start(tokens.address, memory.address, initial.address, VALUES);
        assert_eq!(run(queue, start, &mut tokens), samples);
        for (index, step) in sampler::schedule(steps, 5.0).iter().enumerate() {
            let velocities: Vec<f32> = floats(1 + index);
            for value in (0..VALUES).filter(|&value| moves[value] == 1) {
                samples[value] = step.advance(samples[value], velocities[value], &mut memories[value]);
            }
            let velocity = put(queue, cast_slice(&velocities));
            let buffers = [tokens.address, memory.address, velocity.address, generated.address];
            assert_eq!(run(queue, Launch::advance(buffers, step, VALUES), &mut tokens), samples, "{index} of {steps}");
        }
    }
}

#[test]
fn converted_pixels_are_within_one_level_of_the_cpus() {
    check_conversion(&mut Queue::new(Controls::default().device::<ALIGNMENT>()));
}

#[test]
fn the_sampler_gives_the_cpus_bits() {
    check_sampler(&mut Queue::new(Controls::default().device::<ALIGNMENT>()));
}
