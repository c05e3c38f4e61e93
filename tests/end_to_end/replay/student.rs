//! The built-in student on a simulator bag: it is signed off, and what is worse than it is not.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use physwam_bag::{Bag, Record, Storage, Writer};
use physwam_msgs::{CameraInfo, Image, Message, Odometry, StringMsg, TfMessage};
use physwam_planner::nalgebra::{Isometry3, Point2, Vector3};
use physwam_sim::{World, messages};
use tempfile::{TempDir, tempdir};

use super::checks::{OF_THE_MODEL, failed};
use super::scratch;
use crate::common::{Run, copy_folder, physwam, repository};

/// A folder with the expert's `bag`, and the student's `run` on it with its summary.
static BASELINE: LazyLock<(PathBuf, Run)> = LazyLock::new(|| {
    let folder = scratch("student");
    let bag = folder.join("bag");
    physwam(&[&"sim", &"--driver=expert", &"--episodes=2", &"--bag", &bag]).passed();
    let run = physwam(&[&"replay", &bag, &"--rate=2", &"--json", &"--save", &folder.join("run")]);
    (folder, run)
});

/// With the limits on the plans themselves off, so that only the baseline can fail it.
fn against_the_baseline(bag: &Path, model: &dyn AsRef<OsStr>) -> Run {
    let (baseline, limits) = (BASELINE.0.join("run"), OF_THE_MODEL.map(|name| format!("--limit={name}=off")));
    let mut args: Vec<&dyn AsRef<OsStr>> =
        vec![&"replay", &bag, &"--rate=2", &"--json", &"--baseline", &baseline, &"--model", model];
    args.extend(limits.iter().map(|limit| limit as &dyn AsRef<OsStr>));
    physwam(&args)
}

fn pitch() -> Isometry3<f64> {
    Isometry3::rotation(Vector3::x() * 3_f64.to_radians())
}

/// The bag again, without its LiDAR.
fn rewritten(front: impl Fn(&mut Image), transforms: impl Fn(&mut TfMessage)) -> TempDir {
    fn copy<M: Message>(writer: &mut Writer, record: &Record, edit: impl Fn(&mut M)) {
        if record.topic.type_name == M::TYPE {
            let mut message = M::decode(&record.data).unwrap();
            edit(&mut message);
            writer.write(&record.topic.name, record.time_ns, &message).unwrap();
        }
    }
    let folder = tempdir().unwrap();
    let mut writer = Writer::create(folder.path(), Storage::Mcap).unwrap();
    for record in Bag::open(&BASELINE.0.join("bag")).unwrap().read(|_| true).map(Result::unwrap) {
        match record.topic.name.contains("front") {
            true => copy(&mut writer, &record, &front),
            false => copy::<Image>(&mut writer, &record, |_| {}),
        }
        copy(&mut writer, &record, &transforms);
        copy::<CameraInfo>(&mut writer, &record, |_| {});
        copy::<Odometry>(&mut writer, &record, |_| {});
        copy::<StringMsg>(&mut writer, &record, |_| {});
    }
    writer.finish().unwrap();
    folder
}

#[test]
fn the_student_keeps_the_default_limits() {
    assert_eq!(BASELINE.1.status, 0, "{:?}", failed(&BASELINE.1));
}

#[test]
fn the_same_model_passes_against_the_baseline() {
    let summary = against_the_baseline(rewritten(|_| {}, |_| {}).path(), &"builtin:student").passed().json();
    assert_eq!(summary["baseline"]["plan_shift_m"]["max"], 0.0);
}

#[test]
fn a_model_with_a_quarter_of_its_weights_lost_fails_against_the_baseline() {
    let folder = tempdir().unwrap();
    let (checkpoint, bundle) = (folder.path().join("checkpoint"), folder.path().join("bundle"));
    copy_folder(&repository().join("engines/builtin/student"), &checkpoint);
    let files = fs::read_dir(checkpoint.join("transformer")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "safetensors")) {
        let mut bytes = fs::read(&file).unwrap();
        let start = 8 + safetensors::SafeTensors::read_metadata(&bytes).unwrap().0;
        bytes[start..].as_chunks_mut::<16>().0.iter_mut().for_each(|numbers| numbers[..4].fill(0));
        fs::write(file, bytes).unwrap();
    }
    let steps = BASELINE.1.json()["setting"]["steps"].to_string();
    physwam(&[&"export", &checkpoint, &"-o", &bundle, &"--steps", &steps]).passed();
    assert!(failed(&against_the_baseline(&BASELINE.0.join("bag"), &bundle)).contains(&"error_rise_percent".into()));
}

#[test]
fn a_camera_whose_calibration_is_pitched_by_3_degrees_fails_against_the_baseline() {
    let pitched = |message: &mut TfMessage| {
        let front = &mut message.transforms[0].transform;
        front.rotation = (front.isometry().unwrap() * pitch()).rotation.into();
    };
    let run = against_the_baseline(rewritten(|_| {}, pitched).path(), &"builtin:student");
    assert!(failed(&run).contains(&"camera_turn_deg".into()));
}

/// Nothing in the bag says so: only the plans can show it.
#[test]
fn a_camera_that_was_knocked_by_3_degrees_fails_against_the_baseline() {
    let camera = World::new(0).rig().cameras[0].clone();
    assert!(messages::image_topic(&camera).contains("front"));
    let (lens, (width, height)) = (camera.intrinsics, camera.intrinsics.size());
    let source = |index: u32| {
        let ray = lens.unproject(Point2::new(index % width, index / width).cast()).unwrap();
        let pixel = lens.project(&(pitch() * ray.into_inner())).unwrap();
        let [x, y] = [(pixel.x, width), (pixel.y, height)].map(|(at, side)| (at.round() as u32).min(side - 1));
        3 * (y * width + x) as usize
    };
    let sources: Vec<_> = (0..width * height).map(source).collect();
    let knocked = |image: &mut Image| {
        image.data = sources.iter().flat_map(|&at| &image.data[at..at + 3]).copied().collect::<Vec<_>>().into();
    };
    let run = against_the_baseline(rewritten(knocked, |_| {}).path(), &"builtin:student");
    assert!(failed(&run).iter().all(|name| name.contains("rise")), "{:?}", failed(&run));
}
