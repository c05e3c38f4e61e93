//! What the model sees of each camera: the crop, and the rays to match.

use physwam_calib::{Camera, Rig, Severity, Window};
use physwam_engine::{Crop, Frame, ModelSpec, RAY_WIDTH, View};
use smallvec::SmallVec;

use crate::no_plan::NoPlan;

/// The rig as the model sees it: each image cut about its centre to the view's shape, then resized.
pub fn model_rig(spec: &ModelSpec, rig: &Rig) -> Rig {
    let seen = |(view, camera): (&View, &Camera)| Camera {
        intrinsics: camera.intrinsics.cropped(window(view, camera)).resized(view.width as u32, view.height as u32),
        ..camera.clone()
    };
    Rig { cameras: spec.views.iter().zip(&rig.cameras).map(seen).collect() }
}

fn window(view: &View, camera: &Camera) -> Window {
    camera.intrinsics.centred_window(view.width as u32, view.height as u32)
}

/// All that depends on the rig alone.
pub(crate) struct Views {
    pub(crate) rig: Rig,
    pub(crate) hash: [u8; 32],
    pub(crate) rays: Vec<[f32; RAY_WIDTH]>,
}

impl Views {
    pub(crate) fn new(spec: &ModelSpec, rig: &Rig) -> Result<Self, NoPlan> {
        if let Some(missing) = spec.views.get(rig.cameras.len()) {
            return Err(NoPlan::NoCameraInfo { view: missing.name.clone() });
        }
        let seen = model_rig(spec, rig);
        if let Some(finding) = seen.check().into_iter().find(|finding| finding.severity == Severity::Impossible) {
            return Err(NoPlan::ImpossibleRig(finding));
        }
        let mut rays = Vec::with_capacity(spec.frame_tokens());
        for (view, camera) in spec.views.iter().zip(&seen.cameras) {
            let (rows, columns) = view.token_grid();
            let named = |cause| NoPlan::BadCalibration { view: view.name.clone(), cause };
            rays.extend(camera.plucker_rays(rows, columns, View::TOKEN_PIXELS).map_err(named)?);
        }
        Ok(Self { rig: rig.clone(), hash: rig.hash(), rays })
    }

    /// The frames with their crops. One of another size than its calibration may be scaled or cut, and nothing
    /// says which, so it is refused.
    pub(crate) fn crop<'a>(&self, spec: &ModelSpec, frames: &[Frame<'a>]) -> Result<SmallVec<Frame<'a>, 16>, NoPlan> {
        let cropped = |(index, (view, camera)): (usize, (&View, &Camera))| {
            let frame = frames.get(index).ok_or_else(|| NoPlan::NoImage { view: view.name.clone() })?;
            let bad = |cause| NoPlan::BadImage { view: view.name.clone(), cause };
            let (width, height) = camera.intrinsics.size();
            if (frame.width, frame.height) != (width as usize, height as usize) {
                let size = format!("{}x{}", frame.width, frame.height);
                return Err(bad(format!("it is {size} and its camera_info is for {width}x{height}; make them agree")));
            }
            let Window { x, y, width, height } = window(view, camera);
            let crop = Crop { left: x.into(), top: y.into(), width: width.into(), height: height.into() };
            let frame = Frame { crop, ..*frame };
            frame.check().map(|()| frame).map_err(bad)
        };
        spec.views.iter().zip(&self.rig.cameras).enumerate().map(cropped).collect()
    }
}
