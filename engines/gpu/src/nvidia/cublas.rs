//! Matrix products by cuBLASLt. The types and numbers are those of `cublasLt.h`.
//!
//! cudarc looks only for the cuBLASLt of the CUDA version that it was built for, so this loads it by itself.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use cudarc::driver::CudaStream;

use super::card::Card;
use super::cuda::Allocation;
use super::shared::Shared;
use crate::Error;
use crate::device::Address;
use crate::fused::{Kind, Product};

/// What NVIDIA recommends for Hopper, and more than older GPUs use.
const WORKSPACE_BYTES: usize = 32 << 20;
/// Sums are in full f32, never TF32, or in i32.
const COMPUTE_32F: c_int = 68;
const COMPUTE_32I: c_int = 72;
const DESC_TRANSA: c_int = 3;
const LAYOUT_BATCH_COUNT: c_int = 5;
const LAYOUT_BATCH_OFFSET: c_int = 6;
const PREF_MAX_WORKSPACE: c_int = 1;
const PREF_REDUCTION_MASK: c_int = 3;
/// Split sums are joined in their own type and in a fixed order, so a product always gives the same bits.
const REDUCTION_IN_COMPUTE_TYPE: u32 = 2;

type Raw = *mut c_void;
type Data = *const c_void;
type Create = unsafe extern "C" fn(*mut Raw) -> c_int;
type Destroy = unsafe extern "C" fn(Raw) -> c_int;
type Set = unsafe extern "C" fn(Raw, c_int, Data, usize) -> c_int;
type Choose = unsafe extern "C" fn(Raw, Raw, Raw, Raw, Raw, Raw, Raw, c_int, *mut Choice, *mut c_int) -> c_int;
#[rustfmt::skip]
type Matmul = unsafe extern "C" fn(
    Raw, Raw, Data, u64, Raw, u64, Raw, Data, u64, Raw, u64, Raw, *const [u64; 8], u64, usize, Raw,
) -> c_int;

/// `cublasLtMatmulHeuristicResult_t`.
#[derive(Default)]
#[repr(C)]
struct Choice {
    algorithm: [u64; 8],
    rest: [u64; 4],
}

#[derive(Clone, Copy)]
pub struct Library {
    shared: Shared,
    version: usize,
}

/// One of the library's objects.
struct Object {
    raw: Raw,
    destroy: Destroy,
}

// SAFETY: cuBLASLt's objects belong to no thread.
unsafe impl Send for Object {}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: this is its last use.
        unsafe { (self.destroy)(self.raw) };
    }
}

impl Library {
    pub fn find(cuda_major: i32) -> Result<Self, Error> {
        let shared = Shared::of_cuda("cublasLt", cuda_major)
            .map_err(|cause| Error(format!("cuBLASLt is missing ({cause}); install CUDA's libcublas package")))?;
        // SAFETY: that is its type.
        let version = unsafe { shared.function::<unsafe extern "C" fn() -> usize>("cublasLtGetVersion")?() };
        Ok(Self { shared, version })
    }

    pub fn name(&self) -> String {
        format!("cuBLASLt {}.{}.{}", self.version / 10_000, self.version / 100 % 100, self.version % 100)
    }

    fn check(&self, status: c_int) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: that is its type, and it gives a static string for any number.
        let meaning = unsafe {
            let describe: unsafe extern "C" fn(c_int) -> *const c_char =
                self.shared.function("cublasLtGetStatusString")?;
            CStr::from_ptr(describe(status))
        };
        Err(Error(format!("cuBLASLt failed: {}", meaning.to_string_lossy())))
    }

    /// # Safety
    /// `F` is the type of `cublasLt{class}Create`.
    unsafe fn create<F: Copy>(&self, class: &str, call: impl FnOnce(F, *mut Raw) -> c_int) -> Result<Object, Error> {
        let find = (format!("cublasLt{class}Create"), format!("cublasLt{class}Destroy"));
        // SAFETY: the caller gives the first type, and all classes are destroyed alike.
        let (create, destroy) = unsafe { (self.shared.function(&find.0)?, self.shared.function(&find.1)?) };
        let mut raw = null_mut();
        self.check(call(create, &mut raw)).map(|()| Object { raw, destroy })
    }

    /// # Safety
    /// `object` is of that class.
    unsafe fn set<T>(&self, class: &str, object: &Object, attribute: c_int, value: T) -> Result<(), Error> {
        // SAFETY: all classes set alike, and check the size.
        self.check(unsafe {
            let set: Set = self.shared.function(&format!("cublasLt{class}SetAttribute"))?;
            set(object.raw, attribute, (&raw const value).cast(), size_of::<T>())
        })
    }
}

fn data_type(kind: Kind) -> c_int {
    match kind {
        Kind::F32 => 0,
        Kind::F16 => 2,
        Kind::I8 => 3,
        Kind::I32 => 10,
        Kind::Bf16 => 14,
    }
}

/// A handle, with the memory that its products work in.
pub struct Cublas {
    library: Library,
    matmul: Matmul,
    handle: Object,
    workspace: Allocation,
}

/// A product of one shape, with its kernel chosen.
pub struct Chosen {
    operation: Object,
    /// Left, right and out.
    layouts: [Object; 3],
    algorithm: [u64; 8],
    /// The bits of an f32, or for int8 of an i32.
    scale: u32,
}

impl Cublas {
    pub fn new(card: &Card, library: Library) -> Result<Self, Error> {
        let workspace = Allocation::new(&card.context, WORKSPACE_BYTES)?;
        // SAFETY: those are their types, and the allocation made the context current.
        let (handle, matmul) = unsafe {
            (library.create("", |create: Create, raw| create(raw))?, library.shared.function("cublasLtMatmul")?)
        };
        Ok(Self { library, matmul, handle, workspace })
    }

    /// Takes the library's first choice. Timing the others could choose differently in each run, and change the bits.
    ///
    /// cuBLASLt's matrices lie column by column, so it is asked for the transpose: `outᵀ = rightᵀ · leftᵀ`.
    pub fn choose(&self, product: &Product) -> Result<Chosen, Error> {
        let (library, &Product { left, right, is_transposed, out, rows, columns, depth, batch, scale }) =
            (&self.library, product);
        let (compute, scalar, scale) = match left.view.kind {
            Kind::I8 => (COMPUTE_32I, Kind::I32, 1),
            _ => (COMPUTE_32F, Kind::F32, scale.to_bits()),
        };
        let right_size = if is_transposed { (columns, depth) } else { (depth, columns) };
        // SAFETY: the types and the classes are the header's, and all objects outlive the calls.
        unsafe {
            type CreateOperation = unsafe extern "C" fn(*mut Raw, c_int, c_int) -> c_int;
            let operation =
                library.create("MatmulDesc", |create: CreateOperation, raw| create(raw, compute, data_type(scalar)))?;
            library.set("MatmulDesc", &operation, DESC_TRANSA, c_int::from(is_transposed))?;
            let [left, right, out] =
                [(left, (rows, depth)), (right, right_size), (out, (rows, columns))].map(|(operand, size)| {
                    type CreateLayout = unsafe extern "C" fn(*mut Raw, c_int, usize, usize, usize) -> c_int;
                    let (kind, stride) = (data_type(operand.view.kind), operand.view.stride);
                    let layout = library.create("MatrixLayout", |create: CreateLayout, raw| {
                        create(raw, kind, size.1, size.0, stride)
                    })?;
                    library.set("MatrixLayout", &layout, LAYOUT_BATCH_COUNT, batch as i32)?;
                    library.set("MatrixLayout", &layout, LAYOUT_BATCH_OFFSET, operand.apart as i64).map(|()| layout)
                });
            let layouts = [left?, right?, out?];
            let wishes = library.create("MatmulPreference", |create: Create, raw| create(raw))?;
            library.set("MatmulPreference", &wishes, PREF_MAX_WORKSPACE, WORKSPACE_BYTES as u64)?;
            library.set("MatmulPreference", &wishes, PREF_REDUCTION_MASK, REDUCTION_IN_COMPUTE_TYPE)?;

            let choose: Choose = library.shared.function("cublasLtMatmulAlgoGetHeuristic")?;
            let (mut choice, mut found, [left, right, out]) =
                (Choice::default(), 0, layouts.each_ref().map(|layout| layout.raw));
            let status =
                choose(self.handle.raw, operation.raw, right, left, out, out, wishes.raw, 1, &mut choice, &mut found);
            if status != 0 || found == 0 {
                let (name, kind) = (library.name(), product.left.view.kind);
                return Err(Error(format!(
                    "{name} has no {kind:?} product of {rows}x{depth} by {depth}x{columns} (status {status}); \
                     export in another precision"
                )));
            }
            Ok(Chosen { operation, layouts, algorithm: choice.algorithm, scale })
        }
    }

    /// # Safety
    /// The operands are as [`crate::device::Device`] asks, and every product uses the same stream.
    pub unsafe fn enqueue(
        &self,
        chosen: &Chosen,
        [left, right, out]: [Address; 3],
        stream: &CudaStream,
    ) -> Result<(), Error> {
        let [left_layout, right_layout, out_layout] = chosen.layouts.each_ref().map(|layout| layout.raw);
        let (scale, zero): (Data, Data) = ((&raw const chosen.scale).cast(), std::ptr::from_ref(&0u32).cast());
        // SAFETY: as above. The scalars are read before it returns.
        self.library.check(unsafe {
            (self.matmul)(
                self.handle.raw,
                chosen.operation.raw,
                scale,
                right.0,
                right_layout,
                left.0,
                left_layout,
                zero,
                out.0,
                out_layout,
                out.0,
                out_layout,
                &chosen.algorithm,
                self.workspace.address.0,
                WORKSPACE_BYTES,
                stream.cu_stream().cast(),
            )
        })
    }
}
