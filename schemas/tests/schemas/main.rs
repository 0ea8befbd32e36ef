//! The public types, as a producer or a subscriber meets them.

mod any_input;
mod events;
mod json_schemas;
mod lines;
mod subjects;
mod times;
