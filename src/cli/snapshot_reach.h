/* How far back a snapshot reaches depends on how fast each buffer filled, so only the finished
 * recording can tell. */
#pragma once

/* Says nothing if the recording at @path has no calls or cannot be read. */
void say_snapshot_reach(const char *path);
