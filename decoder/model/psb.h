/* The packet at which Intel PT decoding can begin. */
#pragma once

#define PSB_BYTES "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PSB_SIZE 16
