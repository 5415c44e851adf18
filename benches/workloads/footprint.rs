//! The process's memory use. It is known only on Linux with glibc, and is NaN elsewhere.

pub use gauges::{heap_bytes, resident_bytes};

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod gauges {
    use malloc_info::info::{SystemType, TotalType};

    /// The bytes that malloc has handed out in all its arenas, with their headers and padding.
    pub fn heap_bytes() -> f64 {
        let info = malloc_info::malloc_info().expect("glibc describes its heap");
        let arenas = info.system.iter().filter(|system| system.r#type == SystemType::Current);
        let mapped_less_free = info.total.iter().map(|total| match total.r#type {
            TotalType::Mmap => total.size as f64,
            TotalType::Fast | TotalType::Rest => -(total.size as f64),
            TotalType::Other => 0.0,
        });
        arenas.map(|system| system.size as f64).chain(mapped_less_free).sum()
    }

    pub fn resident_bytes() -> f64 {
        let statm = std::fs::read_to_string("/proc/self/statm").expect("/proc is mounted");
        let pages = statm.split(' ').nth(1).and_then(|field| field.parse::<f64>().ok());
        pages.expect("statm's second field is a number") * rustix::param::page_size() as f64
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod gauges {
    pub fn heap_bytes() -> f64 {
        f64::NAN
    }

    pub fn resident_bytes() -> f64 {
        f64::NAN
    }
}
