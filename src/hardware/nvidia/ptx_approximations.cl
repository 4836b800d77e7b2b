/* The special-function unit's errors are no larger than the rounding of a half. */
FUNCTION float exp_float(float x)
{
    float y;
    __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * M_LOG2E_F));
    return y;
}

FUNCTION float sigmoid_float(float x)
{
    float y;
    __asm__("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(1 + exp_float(-x)));
    return y;
}

FUNCTION float gate_by_tanh(float x, float argument)
{
    float y;
    __asm__("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(argument));
    return fma(0.5f * x, y, 0.5f * x);
}

/* A minimax fit of atanh(erf(x / sqrt 2)), which puts GELU within 3e-5 of its value. */
FUNCTION float gelu_float(float x)
{
    float square = fmin(x * x, 49.0f);
    return gate_by_tanh(x, x * (0.79750788f + square * (0.037005646f - 0.00035151679f * square)));
}

FUNCTION float gelu_tanh_float(float x)
{
    return gate_by_tanh(x, x * (0.79788456f + 0.035677408f * x * x));
}
