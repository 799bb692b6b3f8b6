//! Frames of a matrix.

use crate::declare::declare;

declare! {
    family "transpose";
    measured {
        COPIES = "transpose/copies", Ms by Bytes, "a frame goes up, is transposed and comes down";
        ZEROCOPY = "transpose/zerocopy", Ms by Bytes, "a frame is transposed in host memory";
        KERNEL = "transpose/kernel", Ms by Bytes, "the kernel alone, in device memory";
        DEVICE_TO_DEVICE = "transpose/device-to-device", Ms by Bytes,
            "a copy of a frame in device memory, which is the kernel's ceiling";
    }
}
