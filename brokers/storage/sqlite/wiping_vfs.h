// Keeps stale copies of rows out of a SQLite file.
#pragma once

#include <cstdint>
#include <span>

namespace mirrorbus::storage {

// SQLite's secure_delete zeroes a row where it is when it is deleted. But when SQLite rebalances a
// tree it leaves copies of the rows that it moved in the pages' unused middles, and those outlast
// the row. This names a VFS that is the default one, but zeroes that part of each leaf page on its
// way into the database's file.
const char* WipingVfs();

// Zeroes what lies between a leaf page's cell pointers and its cells, as "B-tree Pages" in
// https://sqlite.org/fileformat.html defines them. Any other page is left as it is.
void WipeUnallocated(std::span<uint8_t> page);

}  // namespace mirrorbus::storage
