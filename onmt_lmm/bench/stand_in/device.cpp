// Makes torch believe in one CUDA device, and changes the device that a tensor claims to be on.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/TensorImpl.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/version.h>

namespace {
const c10::Device gpu(c10::kCUDA, 0);

// It has one stream, on which everything has already happened.
struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return gpu.type(); }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Device getDevice() const override { return gpu; }
  c10::Device exchangeDevice(c10::Device) const override { return gpu; }
  void setDevice(c10::Device) const override {}
  void uncheckedSetDevice(c10::Device) const noexcept override {}
  c10::Stream getStream(c10::Device) const noexcept override { return stream; }
  c10::Stream getDefaultStream(c10::Device) const override { return stream; }
  c10::Stream exchangeStream(c10::Stream) const noexcept override { return stream; }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
  const c10::Stream stream{c10::Stream::DEFAULT, gpu};
};

// Autograd asks these before it runs a backward pass.
struct Hooks : at::CUDAHooksInterface {
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
#if TORCH_VERSION_MINOR >= 7
  bool isBuilt() const override { return true; }
  void init() const override {}
#endif
};
}  // namespace

extern "C" void install() {
  c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, new Guard);
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
}

extern "C" void label(c10::TensorImpl* tensor, bool cuda) {
  const c10::Device device = cuda ? gpu : c10::Device(c10::kCPU);
  c10::Storage storage = tensor->unsafe_storage();
  storage.mutable_data_ptr().unsafe_set_device(device);
  tensor->set_storage_keep_dtype(storage);  // The tensor takes its device from the storage.
  tensor->_change_backend_component_keys(device);
}
