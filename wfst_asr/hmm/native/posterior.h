#pragma once
#include <stdint.h>

typedef struct {
    int32_t frame, label;
    float weight;
} Posterior;
