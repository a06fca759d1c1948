__global__ void twice(float *values) { values[threadIdx.x] *= 2; }

void awq_moe_gemm_sm70(float *values) { twice<<<1, 32>>>(values); }
