"""Runs a one-operator MEAN model in the real TFLite interpreter."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

RESOLVERS = {
    "tflite-optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "tflite-reference": OpResolverType.BUILTIN_REF,
    "xnnpack": OpResolverType.AUTO,
}


def quantized_tensor(shape, scale, zero_point):
    quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point])
    return schema.TensorT(list(shape), schema.TensorType.INT8, quantization=quantization)


def mean_model(shape, axis, scale, zero_point, out_scale, out_zero_point):
    out_shape = np.broadcast_to(0, shape).max(axis, keepdims=True).shape
    tensors = [
        quantized_tensor(shape, scale, zero_point),
        schema.TensorT([len(axis)], schema.TensorType.INT32, buffer=1),
        quantized_tensor(out_shape, out_scale, out_zero_point),
    ]
    mean = schema.OperatorT(
        inputs=[0, 1],
        outputs=[2],
        builtinOptionsType=schema.BuiltinOptions.ReducerOptions,
        builtinOptions=schema.ReducerOptionsT(keepDims=True),
    )
    code = schema.BuiltinOperator.MEAN
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(code, version=2, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, [0], [2], [mean])],
        buffers=[schema.BufferT(), schema.BufferT(np.int32(axis).view(np.uint8))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def load_mean(q, axis, arithmetic, tflite_threads=1, **quantization):
    """An interpreter that already holds q. Its tensor 2 is the result, with the axes kept."""
    interpreter = Interpreter(
        model_content=mean_model(q.shape, axis, **quantization),
        num_threads=tflite_threads,
        experimental_op_resolver_type=RESOLVERS[arithmetic],
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, q)
    return interpreter
