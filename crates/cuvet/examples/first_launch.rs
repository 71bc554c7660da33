use cuvet::{Buffer, Context, Launch, Module};

// namespace demo { __global__ void scale(float* data, float factor) { data[threadIdx.x] *= factor; } }
const PTX: &str = "
    .version 7.8
    .target sm_75
    .address_size 64
    .visible .entry _ZN4demo5scaleEPff(.param .u64 data, .param .f32 factor) {
        .reg .u32 thread; .reg .u64 place; .reg .f32 x, y;
        ld.param.u64 place, [data];
        ld.param.f32 y, [factor];
        mov.u32 thread, %tid.x;
        mad.wide.u32 place, thread, 4, place;
        ld.f32 x, [place];
        mul.f32 x, x, y;
        st.f32 [place], x;
    }";

fn main() -> cuvet::Result<()> {
    let context = Context::primary(0)?;
    let module = Module::from_bytes(&context, PTX)?;
    let scale = module.kernel("demo::scale")?;

    let mut data = Buffer::from_slice(&context, &[1.0f32, 2.0, 3.0])?;
    // SAFETY: each of the three threads touches one of the three elements.
    unsafe { scale.launch(Launch::new(1, 3), (&mut data, 2.0f32)) }?;

    assert_eq!(data.to_vec()?, [2.0, 4.0, 6.0]);
    Ok(())
}
