//! The items of recent responses, which a client may name by their id in place of repeating them.
//! The AI SDK does so by default. They are held in memory only.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::coder::model::Block;

/// The answers of some hundred long conversations.
const BYTE_LIMIT: u64 = 64 << 20;
/// What an entry takes beside its content.
const ENTRY_OVERHEAD: u64 = 256;
/// The cache sizes its tables by this.
const USUAL_COUNT: usize = 4096;

#[derive(Clone)]
pub struct StoredItems(Arc<Cache<String, Vec<Block>, Size>>);

#[derive(Clone)]
struct Size;

impl Weighter<String, Vec<Block>> for Size {
    fn weight(&self, _id: &String, blocks: &Vec<Block>) -> u64 {
        let bytes = blocks.iter().map(|block| match block {
            Block::Phase(_) => 0,
            Block::Signed(signed) => signed.block.to_string().len(),
            Block::Text(text) => text.len(),
            Block::Call(call) => call.arguments.len(),
        });
        ENTRY_OVERHEAD + bytes.sum::<usize>() as u64
    }
}

impl Default for StoredItems {
    fn default() -> Self {
        Self(Arc::new(Cache::with_weighter(USUAL_COUNT, BYTE_LIMIT, Size)))
    }
}

impl StoredItems {
    pub(super) fn insert(&self, id: &str, blocks: Vec<Block>) {
        self.0.insert(id.into(), blocks);
    }

    pub(super) fn get(&self, id: &str) -> Option<Vec<Block>> {
        self.0.get(id)
    }
}
