const LONGEST_SIDE = 1280;  // a phone's photo would fill the context, and the tab's storage

export async function asDataUrl(file) {
  const picture = await createImageBitmap(file), canvas = document.createElement('canvas');
  const scale = Math.min(LONGEST_SIDE / Math.max(picture.width, picture.height), 1);
  [canvas.width, canvas.height] = [picture.width, picture.height].map(side => Math.ceil(side * scale));
  const context = canvas.getContext('2d');
  context.fillStyle = '#fff';
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL('image/jpeg', 0.9);
}
