//! How a report is broken down.

#[derive(Clone, Copy, PartialEq)]
pub struct View {
    pub detail: Detail,
    pub by_thread: bool,
    pub by_file: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Labels,
    Arguments,
    Tree,
}
